//! The table of nvbandwidth's tests in the docs, the profile `nvbandwidth` and the importer say the same.

use crate::common::TestEnv;
use crate::standin::Machine;
use itertools::Itertools;
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Route, Test};
use std::collections::{BTreeSet, HashMap};

/// Each name, with its command if it has one.
fn table() -> Vec<(&'static str, Option<String>)> {
    let rows = include_str!("../../docs/nvbandwidth.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    let tests = rows.flat_map(|(names, command)| names.split("`, `").map(move |name| (name, command)));
    let in_full = |name: &str, command: &str| {
        let command = command.strip_prefix('`')?.strip_suffix("` |")?;
        assert_eq!(command.ends_with(" --join"), name.starts_with("multinode_"), "{name}");
        let engine = if name.ends_with("_sm") && command.starts_with("bandwidth") { " --engine kernel" } else { "" };
        Some(command.replace(" --join", "") + engine)
    };
    tests.map(|(name, command)| (name, in_full(name, command))).collect()
}

/// What both tools say of a case.
fn case(row: &Measurement) -> String {
    let settings = &row.settings;
    let by_host = row.route == Some(Route::Host);
    let devices = match row.test {
        Test::Latency if by_host => row.devices[0].clone(),
        _ if settings.summed == Some(true) => row.devices.iter().sorted().join("+"),
        _ => row.devices.join(">"),
    };
    let access = settings.access.filter(|_| row.test == Test::Latency || row.route == Some(Route::Peer));
    let both_ways = settings.both_ways == Some(true);
    format!(
        "{} {:?} {:?} {:?} {access:?} {both_ways} {devices}",
        row.test, row.route, settings.engine, settings.pattern
    )
}

/// The cases that the importer finds in that test's output on three GPUs.
fn imported(env: &TestEnv, name: &str) -> BTreeSet<String> {
    let has_pairs = name.contains("device_to_device") && !name.contains("_all_");
    let (matrix, sum) = match has_pairs {
        true => (" 0 N/A 1.00 1.00\n 1 1.00 N/A 1.00\n 2 1.00 1.00 N/A", 6),
        false => (" 0 1.00 1.00 1.00", 3),
    };
    let devices = (0..3).map(|gpu| format!("Device {gpu}: NVIDIA H100 (00000000:1{gpu}:00)")).join("\n");
    let output = format!(
        "nvbandwidth Version: v0.8\n\n{devices}\n\nRunning {name}.\nmemcpy bandwidth (GB/s)\n  0 1 2\n{matrix}\n\n\
         SUM {name} {sum}.00\n\nNOTE: The reported results may not reflect the full capabilities of the platform.\n"
    );
    env.write("output.txt", output);
    env.measure("show output.txt", 0).results.iter().map(case).collect()
}

#[test]
fn each_test_is_measured_by_its_flags_and_by_the_profile_which_measures_nothing_else() {
    let machine = Machine::nvidia(3);
    let env = machine.env();
    let planned = |args: &str| env.measure(&format!("run {args} --dry-run"), 0).results.iter().map(case).collect();
    let of_profile: BTreeSet<_> = planned("nvbandwidth");
    let mut of_commands = HashMap::new();
    let table = table();
    assert_eq!(table.iter().map(|(name, _)| name).unique().count(), 48, "nvbandwidth 0.8 has so many");
    for (name, command) in table {
        let theirs = imported(&env, name);
        let Some(command) = command else {
            assert!(theirs.is_empty(), "{name} is imported, so the table can name its flags");
            continue;
        };
        let ours: &BTreeSet<_> = of_commands.entry(command).or_insert_with_key(|command| {
            let (test, flags) = command.split_once(' ').unwrap();
            env.write("step.toml", format!("[[{test}]]"));
            planned(&format!("step.toml {flags}"))
        });
        assert!(!theirs.is_empty() && theirs.is_subset(ours), "{name}: {theirs:#?} against {ours:#?}");
    }
    assert_eq!(of_profile, of_commands.into_values().flatten().collect());
}

#[test]
fn the_profile_passes_on_one_gpu_and_on_two() {
    for machine in [Machine::nvidia(1), Machine::amd(2)] {
        let rows = machine.env().measure("run nvbandwidth --sizes 4K --samples 1", 0).results;
        assert!(rows.iter().any(|row| row.verified && row.test == Test::Latency && row.route == Some(Route::Host)));
        assert!(rows.iter().all(|row| row.verified || row.devices[0].starts_with("cpu")), "{rows:#?}");
    }
}
