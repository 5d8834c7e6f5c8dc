//! What the instructions of every kernel must look like. A kernel that breaks a rule may still work on one GPU.
//!
//! AMD's sequences are those of the memory model in LLVM's AMDGPU usage guide.

use super::listing::{Kernel, Listing};

/// An AMD target's instructions for system-scope accesses and fences.
struct Dialect {
    /// The bits that end a load or a store of system scope.
    load_bits: &'static str,
    store_bits: &'static str,
    /// What makes an acquire, and what comes before a releasing store.
    acquire: &'static [&'static str],
    write_back: Option<&'static str>,
    wait_for_stores: &'static str,
}

fn dialect(target: &str) -> Dialect {
    let dialect = |load_bits, store_bits, acquire, write_back, wait_for_stores| Dialect {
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
        "gfx906" | "gfx908" => dialect("glc", "", &["buffer_wbinvl1_vol"], None, gfx9_wait),
        "gfx90a" => dialect("glc", "", &["buffer_invl2", "buffer_wbinvl1_vol"], Some("buffer_wbl2"), gfx9_wait),
        "gfx942" | "gfx950" => {
            dialect("sc0 sc1", "sc0 sc1", &["buffer_inv sc0 sc1"], Some("buffer_wbl2 sc0 sc1"), gfx9_wait)
        }
        "gfx1030" | "gfx1031" => dialect("glc dlc", "", &["buffer_gl1_inv", "buffer_gl0_inv"], None, rdna_wait),
        "gfx1100" | "gfx1101" | "gfx1102" | "gfx1150" | "gfx1151" => {
            dialect("glc", "", &["buffer_gl1_inv", "buffer_gl0_inv"], None, rdna_wait)
        }
        "gfx1200" | "gfx1201" => dialect(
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

/// Whether the kernel must acquire and release. Exemptions are listed, so that a new kernel is checked by default.
fn is_ordered(kernel: &Kernel) -> bool {
    let waits_for_nothing =
        ["fill", "verify", "fill_any", "verify_any", "set", "copy", "copy_deep", "copy_both", "mark", "chase"];
    !is_relaxed(kernel) && !is_any(kernel, &["pull_"]) && !waits_for_nothing.contains(&kernel.name.as_str())
}

/// How many of an ordered kernel's waits need no acquire on NVIDIA. `None` for a plan, which says so itself.
fn relaxed_waits(kernel: &Kernel) -> Option<usize> {
    match kernel.name.as_str() {
        // For the host's ticket, and for packets.
        "gate" | "ordering_read" => Some(1),
        // The barriers that publish nothing.
        name if name.starts_with("direct_") => Some(2),
        name if name.starts_with("multicast_") => Some(1),
        name if name.contains("plan_") => None,
        _ => Some(0),
    }
}

/// The innermost loops that poll a flag without acquiring.
fn relaxed_polls(kernel: &Kernel) -> usize {
    let up_to_a_branch = |&start: &usize| kernel.text[start..].split("bra").next().unwrap();
    kernel.inner_loops.iter().map(up_to_a_branch).filter(|text| text.contains("ld.relaxed.sys")).count()
}

/// A fence in one of these would be measured as latency.
fn is_relaxed(kernel: &Kernel) -> bool {
    is_any(kernel, &["_relaxed", "bounce_ll", "packet_", "sentinel_"])
}

fn moves_bulk_data(kernel: &Kernel) -> bool {
    is_any(kernel, &["copy", "bounce_data", "pipeline_", "direct_", "pull_", "plan_"])
}

fn sends_wide_packets(kernel: &Kernel) -> bool {
    is_any(kernel, &["bounce_ll16", "packet_", "sentinel_"])
}

fn takes_dependent_launches(kernel: &Kernel) -> bool {
    is_any(kernel, &["packet_", "sentinel_", "direct_", "pull_", "pipeline_", "plan_", "multicast_"])
}

/// These read their peers' buffers after a barrier that, on NVIDIA, has no acquire.
fn reads_peers_buffers(kernel: &Kernel) -> bool {
    is_any(kernel, &["direct_", "pull_", "multicast_"])
}

/// Whether every thread passes `griddepcontrol.wait` before it touches memory, lets the next launch start or ends.
fn waits_first(kernel: &Kernel) -> bool {
    let Some((before, _)) = kernel.text.split_once("griddepcontrol.wait;") else { return false };
    let mut labels =
        before.lines().filter(|line| line.contains("bra")).filter_map(|line| line.split_whitespace().last());
    labels.all(|label| before.contains(&label.replace(';', ":")))
        && ![".global", "griddepcontrol", "ret;", "exit;"].iter().any(|part| before.contains(part))
}

/// Pairs of what must hold and what to say if it does not.
type Rules = Vec<(bool, &'static str)>;

fn opcodes(kernel: &Kernel) -> Vec<&str> {
    kernel.text.lines().filter_map(|line| line.split_whitespace().find(|word| !word.starts_with('@'))).collect()
}

/// A multicast address is an alias of each GPU's own, so the PTX memory model orders accesses through the two only across
/// a proxy fence. One thread's fence covers its block if a barrier lies on either side of it.
fn multimem_rules(kernel: &Kernel) -> Rules {
    let opcodes = opcodes(kernel);
    let multimem = || opcodes.iter().filter(|opcode| opcode.starts_with("multimem."));
    let letters = [("barrier.", 'B'), ("fence.proxy.alias", 'F'), ("multimem.", 'M'), ("st.release.sys", 'R')];
    let letter = |line: &str| letters.iter().find(|(opcode, _)| line.contains(opcode)).map(|pair| pair.1);
    let order: String = kernel.text.lines().filter_map(letter).collect();
    let is_multicast = kernel.name.starts_with("multicast_");
    let is_half_sum = |opcode: &&&str| opcode.contains(".add.") && opcode.ends_with("f16x2");
    vec![
        (multimem().all(|opcode| opcode.contains(".relaxed.sys.global")), "multimem lacks system scope"),
        (multimem().filter(is_half_sum).all(|opcode| opcode.contains(".acc::f32")), "halves are not summed as floats"),
        (!order.contains('M') || order.matches('F').count() >= 2, "multimem lacks an alias fence"),
        (!is_multicast || order.starts_with("BFBM"), "no alias fence between the first barrier and multimem"),
        (!is_multicast || order.contains("MBFBR"), "no alias fence between multimem and the release"),
        (!is_multicast || multimem().any(|opcode| opcode.contains(".v4.")), "no 16-byte accesses"),
    ]
}

fn ptx_rules(kernel: &Kernel, target: &str) -> Rules {
    let opcodes = opcodes(kernel);
    let has = |start: &str| opcodes.iter().any(|opcode| opcode.starts_with(start));
    let accesses = || opcodes.iter().filter(|opcode| opcode.starts_with("ld.") || opcode.starts_with("st."));
    let is_flag =
        |opcode: &&&str| [".relaxed", ".acquire", ".release", ".volatile"].iter().any(|order| opcode.contains(order));
    let wide = |start: &str| accesses().any(|opcode| opcode.starts_with(start) && opcode.contains(".v4."));
    let is_cached = |opcode: &&&str| opcode.starts_with("ld.global") && !opcode.contains(".cg.");
    vec![
        (
            target == "sm_70" || !takes_dependent_launches(kernel) || waits_first(kernel),
            "memory is touched before the previous launch has finished",
        ),
        // The one cached load is that of the step counter.
        (!reads_peers_buffers(kernel) || accesses().filter(is_cached).count() == 1, "a peer's data passes through L1"),
        (!sends_wide_packets(kernel) || has("st.relaxed.sys.global.v2.u64"), "a packet leaves in pieces"),
        (!is_relaxed(kernel) || !has("ld.relaxed.sys.global.v4"), "a flag and its data are loaded apart"),
        (accesses().filter(is_flag).all(|opcode| opcode.contains(".sys.global")), "a flag lacks system scope"),
        (!is_ordered(kernel) || has("ld.acquire.sys"), "no acquire at system scope"),
        (
            !is_ordered(kernel) || relaxed_waits(kernel).is_none_or(|allowed| relaxed_polls(kernel) == allowed),
            "one of its waits lacks an acquire",
        ),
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

fn amd_rules(kernel: &Kernel, dialect: &Dialect) -> Rules {
    // Only what touches memory or waits for it.
    let matters = |line: &&str| {
        ["global_", "buffer_", "flat_", "scratch_", dialect.wait_for_stores].iter().any(|start| line.starts_with(start))
    };
    let lines: Vec<_> = kernel.text.lines().filter(matters).collect();
    let starting = |start: &'static str| lines.iter().filter(move |line| line.starts_with(start));
    let loads = || starting("global_load");
    let stores = || starting("global_store");
    let is_wide = |line: &&str| line.contains("_dwordx4 ") || line.contains("_b128 ");
    let is_wait = |line: &str| line.starts_with(dialect.wait_for_stores);
    let is_flag_load = |line: &str| line.starts_with("global_load") && bits_of(line) == dialect.load_bits;
    let is_flag_store = |line: &str| line.starts_with("global_store") && bits_of(line) == dialect.store_bits;

    let without_waits: Vec<_> = lines.iter().copied().filter(|line| !is_wait(line)).collect();
    let acquires = without_waits.windows(dialect.acquire.len()).any(|run| run == dialect.acquire);
    let writes_back = dialect.write_back.map(|write_back| lines.contains(&write_back));
    let releases = writes_back != Some(false) && lines.windows(2).any(|run| is_wait(run[0]) && is_flag_store(run[1]));
    let is_write_back = |line: &str| line.starts_with("buffer_wbl2") || line.starts_with("global_wb");
    let is_plain_or = |bits: &'static str| move |line: &&str| ["", bits].contains(&bits_of(line).as_str());
    vec![
        (
            loads().all(is_plain_or(dialect.load_bits)) && stores().all(is_plain_or(dialect.store_bits)),
            "a flag lacks system scope",
        ),
        (
            !sends_wide_packets(kernel) || stores().any(|line| is_wide(line) && is_flag_store(line)),
            "a packet leaves in pieces",
        ),
        (!is_ordered(kernel) && !reads_peers_buffers(kernel) || acquires, "no acquire at system scope"),
        (!is_ordered(kernel) || releases, "no release at system scope"),
        (lines.windows(2).all(|run| !is_write_back(run[0]) || is_wait(run[1])), "no wait after a write-back"),
        (
            !is_relaxed(kernel)
                || lines.iter().any(|line| is_flag_load(line)) && lines.iter().any(|line| is_flag_store(line)),
            "no flag of system scope",
        ),
        (!is_relaxed(kernel) || !lines.contains(&dialect.acquire[0]) && writes_back != Some(true), "a needless fence"),
        (!moves_bulk_data(kernel) || loads().any(is_wide) && stores().any(is_wide), "no 16-byte accesses"),
    ]
}

/// Scalar registers that spill into vector registers cost no access to memory, and are allowed.
fn metadata_rules(listing: &Listing) -> Rules {
    let all_are = |key: &str, expected: &str| {
        let values = listing.notes.lines().filter_map(|line| line.trim().strip_prefix(key));
        values.filter(|value| value.trim() == expected).count() == listing.kernels.len()
    };
    let widest_block = if listing.target == "gfx906" { "512" } else { "1024" };
    let wave = if listing.target.starts_with("gfx9") { "64" } else { "32" };
    vec![
        (
            all_are(".vgpr_spill_count:", "0") && all_are(".private_segment_fixed_size:", "0"),
            "registers spill to memory",
        ),
        (!listing.notes.contains("hidden_hostcall_buffer"), "a call to the host, which needs PCIe atomics"),
        (all_are(".wavefront_size:", wave), "not the architecture's own wave size"),
        (all_are(".max_flat_workgroup_size:", widest_block), "the widest block would not launch"),
    ]
}

/// Each as "target module kernel: what is wrong".
pub fn violations(listing: &Listing) -> Vec<String> {
    let Listing { target, module, kernels, .. } = listing;
    let is_ptx = target.starts_with("sm_");
    let of_kernel = |kernel| {
        if is_ptx {
            [ptx_rules(kernel, target), multimem_rules(kernel)].concat()
        } else {
            amd_rules(kernel, &dialect(target))
        }
    };
    let mut whole = if is_ptx { Vec::new() } else { metadata_rules(listing) };
    whole.push((!kernels.is_empty(), "no kernel"));
    let named = kernels.iter().map(|kernel| (kernel.name.as_str(), of_kernel(kernel))).chain([("all", whole)]);
    let broken =
        named.flat_map(|(name, rules)| rules.into_iter().filter(|rule| !rule.0).map(move |rule| (name, rule.1)));
    broken.map(|(name, what)| format!("{target} {module} {name}: {what}")).collect()
}
