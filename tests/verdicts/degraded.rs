//! Machines that deliver every byte and must fail all the same.

use crate::standin::{ANY, Effect, Fabric, Fault, Gpu, HOST, Machine, Via};
use crate::{assert_ends, default_run, on_nvswitch, on_pcie, raised, slowed, slowed_gpu, small, with_links};
use p2pbench::model::Engine;
use p2pbench::model::Throttle;

#[test]
fn one_direction_that_is_a_quarter_slower_twice_is_named_with_both_rates() {
    let document = default_run(&slowed(on_pcie(3), 2, 0, 18.5), "", 1);
    assert_eq!(document.summary, "the link from cuda:2 to cuda:0 at 18.5 GB/s against 24.9 GB/s (copy engine, 1 MiB)");
    let marked: Vec<_> = document.results.iter().filter(|row| row.details.lagging).collect();
    assert!(marked.len() == 2 && marked[1].details.second_try_of.is_some(), "{marked:#?}");
}

#[test]
fn a_link_that_is_slow_only_at_first_passes() {
    let at_first = Fault::link(2, 0, Via::CopyEngine, Effect::Rate(5_000_000_000)).times(16);
    let machine = on_pcie(3).with(at_first);
    let document = machine.env().measure("bandwidth --pattern pairs --sizes 4M --samples 7", 0);
    assert!(document.results.iter().any(|row| row.details.second_try_of.is_some()) && raised(&document).is_empty());
}

#[test]
fn a_card_that_trained_narrow_gets_one_line_with_its_cause_and_can_be_allowed() {
    let machine = slowed(slowed(slowed_gpu(on_pcie(4), 2, 5.0), HOST, 2, 5.0), 2, HOST, 5.0);
    machine.sysfs().set("12:00.0", "current_link_width", 4);
    let document = default_run(&machine, "", 1);
    let line =
        "cuda:2 (0000:12:00.0): all 6 links at 5.00 GB/s against 24.9 GB/s (copy engine, 1 MiB); trained at x4 of x16";
    assert_eq!((&*document.summary, raised(&document)), (line, vec!["narrow-link", "lagging-link"]));

    machine.env().run("topo").expect(1).says("cuda:2 (0000:12:00.0) to port 0000:00:02.1 runs at x4 of x16");
    let allowed = machine.env().measure("bandwidth --samples 2 --allow narrow-link", 0);
    assert_ends(&allowed, "; allowed: cuda:2 (0000:12:00.0): all 6 links");
    let env = machine.env();
    env.write("my.toml", "allow = 'narrow-link'\n[[check]]");
    env.run("run my.toml").expect(0);
    machine.env().run("check --allow corrupt").expect(2).says("possible values");
}

#[test]
fn a_gpus_links_of_every_class_are_counted_together() {
    let bridged = || on_pcie(4).fabric(Fabric::Bridges);
    let summary = |machine: Machine| machine.env().measure("bandwidth --pattern pairs --samples 2", 1).summary;
    assert!(summary(slowed_gpu(bridged(), 2, 5.0)).starts_with("cuda:2 (0000:12:00.0): all 6 links at 5.00"));
    let over_pcie = [0, 1].into_iter().fold(bridged(), |machine, to| slowed(machine, 2, to, 5.0));
    assert!(summary(over_pcie).starts_with("cuda:2 (0000:12:00.0): 2 of 3 links from it at 5.00"));
}

#[test]
fn one_slow_host_link_fails_beside_others_and_alone() {
    assert_ends(
        &default_run(&slowed(on_nvswitch(2), HOST, 1, 18.0), "", 1),
        "cuda:1 (0000:0e:00.0): its host link, host to cuda:1, at 18.0 GB/s against 24.9",
    );
    assert_ends(
        &default_run(&slowed(on_pcie(1), 0, HOST, 1.0), "", 1),
        "cuda:0 to host, at 1.00 GB/s against 31.5 GB/s nominal",
    );
}

#[test]
fn links_that_are_all_slow_by_both_engines_fail_against_their_nominal_rate() {
    let document = default_run(&slowed(on_nvswitch(3), ANY, ANY, 50.0), "", 1);
    assert_ends(
        &document,
        "6 links among 3 GPUs are slow; the worst, cuda:0 to cuda:1, at 49.7 GB/s against 450 GB/s nominal",
    );
    assert!(document.results.iter().any(|row| row.settings.engine == Some(Engine::Kernel)));
}

#[test]
fn a_port_that_is_down_on_nvswitch_names_the_gpu_or_the_switch() {
    let check = |machine: Machine, words| drop(machine.env().run("check").expect(1).says(words));
    check(on_nvswitch(3).nvml(1, &with_links(&[("switch", 17), ("down", 1)])), "FAIL: cuda:1: 17 of 18 NVLinks");
    check(on_nvswitch(3).nvml(2, &with_links(&[("down", 18)])), "FAIL: cuda:2: 0 of 18 NVLinks");
    let short = with_links(&[("switch", 14), ("down", 4)]);
    check(
        on_nvswitch(2).nvml(0, &short).nvml(1, &short),
        "FAIL: every GPU has 14 of 18 NVLinks up: an NVSwitch is down",
    );
}

#[test]
fn a_link_that_stays_at_gen1_under_load_fails() {
    let machine = slowed(slowed(on_pcie(1), HOST, 0, 3.2), 0, HOST, 3.2);
    machine.sysfs().set("0a:00.0", "current_link_speed", "2.5 GT/s PCIe");
    let document = default_run(&machine, "", 1);
    assert_ends(&document, "PCIe stays at Gen1 of Gen4 under load");
    assert!(document.findings.iter().any(|finding| finding.message.contains("to port 0000:00:00.1 stays at Gen1")));
}

#[test]
fn counters_past_their_limits_name_the_gpu_and_the_link() {
    for (counters, words) in [
        ("ecc=2", "2 uncorrectable ECC errors since the driver was loaded"),
        ("replays=17", "17 PCIe replays in"),
        ("nvlink-replays=1", "1 NVLink replay on link 3 in"),
        ("recoveries=1 hopper=1", "1 NVLink recovery event on link 3 in"),
        ("crc=50000 hopper=1", "50000 NVLink CRC errors on link 3 in"),
    ] {
        let machine = on_nvswitch(2).nvml(1, &format!("{} {counters}", with_links(&[("switch", 18)])));
        let document = machine.env().measure("latency --samples 2", 1);
        assert_ends(&document, &format!("cuda:1 (0000:0e:00.0): {words}"));
        assert_ends(&document, "hardware fault: drain it");
    }
}

#[test]
fn aer_and_amds_counters_are_read_from_sysfs_before_and_after() {
    let held_up = Fault::call("bounce_relaxed", Effect::Latency(std::time::Duration::from_secs(2))).once();
    for (function, attribute, [before, after], words) in [
        (
            "00:01.1",
            "aer_dev_correctable",
            ["RxErr 9\nTOTAL_ERR_COR 9", "RxErr 9\nTOTAL_ERR_COR 509"],
            "500 correctable PCIe",
        ),
        ("0e:00.0", "aer_dev_fatal", ["TOTAL_ERR_FATAL 0", "TOTAL_ERR_FATAL 1"], "1 fatal PCIe error"),
        ("0e:00.0", "pcie_replay_count", ["7", "107"], "100 PCIe replays"),
        ("0e:00.0", "ras/xgmi_wafl_err_count", ["ue: 0\nce: 0", "ue: 1\nce: 0"], "1 uncorrectable xGMI error"),
        ("0e:00.0", "ras/umc_err_count", ["ue: 0\nce: 4\nde: 0", "ue: 3\nce: 4\nde: 0"], "3 uncorrectable ECC errors"),
    ] {
        let machine = Machine::of([small(Gpu::amd()); 2]).with(held_up.clone());
        machine.sysfs().set(function, attribute, before);
        let env = machine.env();
        let running = env.start("latency --samples 2 -v");
        running.await_stderr("took the first reading");
        machine.sysfs().set(function, attribute, after);
        running.finish().expect(1).says(&format!("FAIL: hip:1 (0000:0e:00.0): {words}"));
    }
}

#[test]
fn an_uncorrectable_error_of_the_runtime_says_to_drain_and_offers_no_setting() {
    for (code, words) in [(220, "an uncorrectable NVLink error"), (214, "an uncorrectable ECC error")] {
        let machine = on_nvswitch(3).with(Fault::call("verify", Effect::Error(code)).on(1));
        let ended = machine
            .env()
            .run("check")
            .expect(1)
            .says(&format!("FAIL: hardware fault: {words} on cuda:1; drain this GPU"));
        assert!(!ended.stdout.contains("NCCL_"), "{}", ended.stdout);
    }
}

#[test]
fn a_fabric_manager_that_is_down_fails_by_its_error_or_its_state() {
    assert_ends(
        &default_run(&on_nvswitch(2).with(Fault::call("cuInit", Effect::Error(802))), "", 1),
        "the fabric manager is down",
    );
    let waiting = on_nvswitch(2).nvml(0, &(with_links(&[("switch", 18)]) + " fabric=2"));
    waiting.env().run("topo").expect(1).says("the fabric manager is down: its state on cuda:0 is \"in progress\"");
}

#[test]
fn throttling_is_shown_beside_a_slow_figure() {
    let machine =
        slowed_gpu(on_nvswitch(3), 1, 200.0).nvml(1, &(with_links(&[("switch", 18)]) + " throttle=64 temperature=91"));
    assert_ends(
        &machine.env().measure("bandwidth --samples 2", 1),
        "all 4 links at 196 GB/s against 357 GB/s (copy engine, 1 MiB); throttled by heat, at 91 °C",
    );
}

#[test]
fn amds_throttling_is_read_where_the_driver_has_a_table() {
    let machine = Machine::of([small(Gpu::amd()); 2]);
    let mut table = [0; 120];
    table[2..4].copy_from_slice(&[1, 3]);
    // The first bit of the status word, which is a power limit.
    table[112] = 1;
    machine.sysfs().set("0e:00.0", "gpu_metrics", str::from_utf8(&table).unwrap());
    let health = machine.env().measure("latency --samples 2", 0).health;
    assert_eq!([&health[0].throttling, &health[1].throttling], [&None, &Some([Throttle::PowerCap].into())]);
}
