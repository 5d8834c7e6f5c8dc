//! What the instructions of every kernel must look like. Broken, each of these still works on one GPU.
//!
//! AMD's sequences are those of the memory model in LLVM's AMDGPU usage guide.

use super::listing::{Kernel, Listing};

/// How a target spells what we ask of it.
struct Dialect {
    /// The bits that end a load or a store of system scope.
    load_bits: &'static str,
    store_bits: &'static str,
    /// What follows an acquiring load, and what comes before a releasing store.
    acquire: &'static [&'static str],
    write_back: Option<&'static str>,
    wait_for_stores: &'static str,
}

fn protocol_version(target: &str) -> Dialect {
    let protocol_version = |load_bits, store_bits, acquire, write_back, wait_for_stores| Dialect {
        load_bits,
        store_bits,
        acquire,
        write_back,
        wait_for_stores,
    };
    let gfx9_wait = "s_waitcnt vmcnt(0)";
    let rdna_wait = "s_waitcnt_vscnt null, 0x0";
    let system = "scope:SCOPE_SYS";
    match target {
        "gfx906" | "gfx908" => protocol_version("glc", "", &["buffer_wbinvl1_vol"], None, gfx9_wait),
        "gfx90a" => {
            protocol_version("glc", "", &["buffer_invl2", "buffer_wbinvl1_vol"], Some("buffer_wbl2"), gfx9_wait)
        }
        "gfx942" | "gfx950" => {
            protocol_version("sc0 sc1", "sc0 sc1", &["buffer_inv sc0 sc1"], Some("buffer_wbl2 sc0 sc1"), gfx9_wait)
        }
        "gfx1030" => protocol_version("glc dlc", "", &["buffer_gl1_inv", "buffer_gl0_inv"], None, rdna_wait),
        "gfx1100" | "gfx1101" => protocol_version("glc", "", &["buffer_gl1_inv", "buffer_gl0_inv"], None, rdna_wait),
        "gfx1200" | "gfx1201" => protocol_version(
            system,
            system,
            &["global_inv scope:SCOPE_SYS"],
            Some("global_wb scope:SCOPE_SYS"),
            "s_wait_storecnt 0x0",
        ),
        _ => panic!("say here how {target} spells system scope"),
    }
}

fn is_any(kernel: &Kernel, parts: &[&str]) -> bool {
    parts.iter().any(|part| kernel.name.contains(part))
}

fn is_ordered(kernel: &Kernel) -> bool {
    is_any(kernel, &["_ordered", "bounce_data", "ordering_", "staged_", "direct_", "plan_", "gate"])
}

/// A fence in one of these would be measured as latency.
fn is_relaxed(kernel: &Kernel) -> bool {
    is_any(kernel, &["_relaxed", "bounce_ll", "packet_"])
}

fn moves_bulk_data(kernel: &Kernel) -> bool {
    is_any(kernel, &["copy", "bounce_data", "staged_", "direct_", "plan_"])
}

/// Pairs of what must hold and what to say if it does not.
type Rules = Vec<(bool, &'static str)>;

fn ptx_rules(kernel: &Kernel) -> Rules {
    let opcodes: Vec<_> =
        kernel.text.lines().filter_map(|line| line.split_whitespace().find(|word| !word.starts_with('@'))).collect();
    let has = |start: &str| opcodes.iter().any(|opcode| opcode.starts_with(start));
    let accesses = || opcodes.iter().filter(|opcode| opcode.starts_with("ld.") || opcode.starts_with("st."));
    let is_flag =
        |opcode: &&&str| [".relaxed", ".acquire", ".release", ".volatile"].iter().any(|order| opcode.contains(order));
    let wide = |start: &str| accesses().any(|opcode| opcode.starts_with(start) && opcode.contains(".v4."));
    vec![
        (accesses().filter(is_flag).all(|opcode| opcode.contains(".sys.global")), "a flag lacks system scope"),
        (!is_ordered(kernel) || has("ld.acquire.sys"), "no acquire at system scope"),
        (!is_ordered(kernel) || has("st.release.sys"), "no release at system scope"),
        (!is_relaxed(kernel) || has("ld.relaxed.sys") && has("st.relaxed.sys"), "no flag of system scope"),
        (
            !is_relaxed(kernel) || !["ld.acquire", "st.release", "fence", "membar"].into_iter().any(has),
            "a needless fence",
        ),
        (!accesses().any(|opcode| opcode.contains(".nc")), "a load that may be stale even after an acquire"),
        (!moves_bulk_data(kernel) || wide("ld.global") && wide("st.global"), "no 16-byte accesses"),
        (!kernel.text.contains(".local"), "registers spill to memory"),
    ]
}

/// What follows a load's or a store's operands.
fn bits_of(access: &str) -> String {
    let words = access.rsplit(',').next().unwrap().split_whitespace().skip(1);
    words.filter(|word| !word.starts_with("offset:")).collect::<Vec<_>>().join(" ")
}

fn amd_rules(kernel: &Kernel, protocol_version: &Dialect) -> Rules {
    // Only what touches memory or waits for it.
    let matters = |line: &&str| {
        ["global_", "buffer_", "flat_", "scratch_", protocol_version.wait_for_stores]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let lines: Vec<_> = kernel.text.lines().filter(matters).collect();
    let starting = |start: &'static str| lines.iter().filter(move |line| line.starts_with(start));
    let loads = || starting("global_load");
    let stores = || starting("global_store");
    let is_wide = |line: &&str| line.contains("_dwordx4 ") || line.contains("_b128 ");
    let is_wait = |line: &str| line.starts_with(protocol_version.wait_for_stores);
    let is_flag_load = |line: &str| line.starts_with("global_load") && bits_of(line) == protocol_version.load_bits;
    let is_flag_store = |line: &str| line.starts_with("global_store") && bits_of(line) == protocol_version.store_bits;

    let without_waits: Vec<_> = lines.iter().copied().filter(|line| !is_wait(line)).collect();
    let acquires = without_waits
        .windows(1 + protocol_version.acquire.len())
        .any(|run| is_flag_load(run[0]) && run[1..] == *protocol_version.acquire);
    let writes_back = protocol_version.write_back.map(|write_back| lines.contains(&write_back));
    let releases = writes_back != Some(false) && lines.windows(2).any(|run| is_wait(run[0]) && is_flag_store(run[1]));
    let is_write_back = |line: &str| line.starts_with("buffer_wbl2") || line.starts_with("global_wb");
    let is_plain_or = |bits: &'static str| move |line: &&str| ["", bits].contains(&bits_of(line).as_str());
    vec![
        (
            loads().all(is_plain_or(protocol_version.load_bits))
                && stores().all(is_plain_or(protocol_version.store_bits)),
            "a flag lacks system scope",
        ),
        (!is_ordered(kernel) || acquires, "no acquire at system scope"),
        (!is_ordered(kernel) || releases, "no release at system scope"),
        (lines.windows(2).all(|run| !is_write_back(run[0]) || is_wait(run[1])), "no wait after a write-back"),
        (
            !is_relaxed(kernel)
                || lines.iter().any(|line| is_flag_load(line)) && lines.iter().any(|line| is_flag_store(line)),
            "no flag of system scope",
        ),
        (
            !is_relaxed(kernel) || !lines.contains(&protocol_version.acquire[0]) && writes_back != Some(true),
            "a needless fence",
        ),
        (!moves_bulk_data(kernel) || loads().any(is_wide) && stores().any(is_wide), "no 16-byte accesses"),
    ]
}

/// Scalar registers that spill into vector registers cost no access to memory, and are allowed.
fn metadata_rules(listing: &Listing) -> Rules {
    let all_are = |key: &str, expected: &str| {
        let values = listing.notes.lines().filter_map(|line| line.trim().strip_prefix(key));
        values.filter(|value| value.trim() == expected).count() == listing.kernels.len()
    };
    let wave = if listing.target.starts_with("gfx9") { "64" } else { "32" };
    vec![
        (
            all_are(".vgpr_spill_count:", "0") && all_are(".private_segment_fixed_size:", "0"),
            "registers spill to memory",
        ),
        (!listing.notes.contains("hidden_hostcall_buffer"), "a call to the host, which needs PCIe atomics"),
        (all_are(".wavefront_size:", wave), "not the architecture's own wave size"),
        (all_are(".max_flat_workgroup_size:", "1024"), "a block of 1024 threads would not launch"),
    ]
}

/// Each as "target module kernel: what is wrong".
pub fn breaches(listing: &Listing) -> Vec<String> {
    let Listing { target, module, kernels, .. } = listing;
    let is_ptx = target.starts_with("ptx");
    let of_kernel = |kernel| if is_ptx { ptx_rules(kernel) } else { amd_rules(kernel, &protocol_version(target)) };
    let mut whole = if is_ptx { Vec::new() } else { metadata_rules(listing) };
    whole.push((!kernels.is_empty(), "no kernel"));
    let named = kernels.iter().map(|kernel| (kernel.name.as_str(), of_kernel(kernel))).chain([("all", whole)]);
    let broken =
        named.flat_map(|(name, rules)| rules.into_iter().filter(|rule| !rule.0).map(move |rule| (name, rule.1)));
    broken.map(|(name, what)| format!("{target} {module} {name}: {what}")).collect()
}
