//! `p2pbench compare` of many files.

mod partners;
mod report;
mod streams;

use crate::common::invented::{Edit, gpu};
use crate::folder::Folder;
use crate::machines::measured;
use crate::tools::Nccl;
use p2pbench::model::{Document, Pattern, Pcie};

/// One direction is slow on every node, as where a link crosses sockets.
fn usual(from: usize, to: usize) -> f64 {
    if (from, to) == (0, 3) { 100.0 } else { 300.0 }
}

/// Four healthy nodes, and `odd` as the fifth.
fn fleet_with(odd: &Document) -> Folder {
    let folder = Folder::new();
    for number in 1..=4 {
        let drift = 0.98 + 0.008 * f64::from(number);
        folder.save(
            &format!("{number}.json"),
            &measured(&format!("node{number}"), 4, |from, to| usual(from, to) * drift),
        );
    }
    folder.save("5.json", odd);
    folder
}

fn verdict(folder: &Folder, arguments: &str) -> (i32, String) {
    let (code, fleet) = folder.json::<serde_json::Value>(&format!("compare {arguments}"));
    (code, fleet["summary"].as_str().unwrap().into())
}

fn healthy() -> Document {
    measured("node5", 4, usual)
}

#[track_caller]
fn assert_odd_node(odd: &Document, code: i32, problem: &str) {
    assert_eq!(verdict(&fleet_with(odd), "."), (code, format!("4 of 5 pass; node5: {problem}")));
}

#[test]
fn a_healthy_fleet_passes_whatever_else_lies_in_its_folder() {
    let folder = fleet_with(&healthy());
    folder.write("1.txt", "table").write("report.html", "<p>").write(".hidden", "");
    assert!(folder.run("compare . --output fleet.json").stdout.contains("5 of 5 pass"));
    assert_eq!(verdict(&folder, ". 1.json"), (0, "5 of 5 pass".into()));
}

#[test]
fn the_summary_names_the_gpu_or_the_link_that_lags() {
    let slowed = |is_slow: fn(usize, usize) -> bool| {
        measured("node5", 4, |from, to| usual(from, to) * if is_slow(from, to) { 0.82 } else { 1.0 })
    };
    assert_odd_node(
        &slowed(|from, to| from == 2 || to == 2),
        1,
        "every link of 0000:30:00.0 is 18% below the fleet, at 246 GB/s against 299 GB/s",
    );
    assert_odd_node(
        &slowed(|_, to| to == 1),
        1,
        "every link into 0000:25:00.0 is 18% below the fleet, at 246 GB/s against 299 GB/s",
    );
    assert_odd_node(&slowed(|_, _| true), 1, "every link is 18% below the fleet, at 246 GB/s against 299 GB/s");
    let one = "the link from 0000:1a:00.0 to 0000:25:00.0 is 18% below the fleet, at 246 GB/s against 299 GB/s";
    assert_odd_node(&slowed(|from, to| (from, to) == (0, 1)), 1, one);
}

#[test]
fn sums_of_both_directions_also_name_the_gpu() {
    let folder = Folder::new();
    for (name, slow) in [("a", 300.0), ("b", 300.0), ("c", 150.0)] {
        let mut node = measured(name, 3, |from, to| if from == 0 || to == 0 { slow } else { 300.0 });
        for row in &mut node.results {
            *row = row.edited(|row| (row.settings.summed, row.settings.both_ways) = (Some(true), Some(true)));
        }
        folder.save(name, &node);
    }
    assert_eq!(
        verdict(&folder, "."),
        (1, "2 of 3 pass; c: every link of 0000:1a:00.0 is 50% below the fleet, at 150 GB/s against 300 GB/s".into())
    );
}

#[test]
fn a_node_that_lacks_a_gpu_lanes_or_peer_access_fails() {
    assert_odd_node(
        &measured("node5", 3, usual),
        1,
        "it has 3 of the 4 GPUs that others have, and none at 0000:3b:00.0",
    );
    let mut narrow = healthy();
    narrow
        .links
        .iter_mut()
        .filter(|link| link.from == gpu(1) || link.to == gpu(1))
        .for_each(|link| link.lanes = Some(12));
    assert_odd_node(&narrow, 1, "0000:25:00.0 has nvlink x12 to 3 of its peers, and on other nodes nvlink x18 to 3");
    let mut denied = healthy();
    denied.links[..2].iter_mut().for_each(|link| link.peer_access = Some(false));
    assert_odd_node(&denied, 1, "2 links lack peer access, against 0 on other nodes");
}

#[test]
fn a_node_that_cannot_be_judged_never_passes() {
    assert_odd_node(&Document { complete: false, ..healthy() }, 3, "its result is incomplete");
    let mut partial = healthy();
    partial.results.remove(0);
    assert_odd_node(&partial, 3, "it lacks 1 of the results that others have, such as bandwidth of 64 MiB");
    let unlinked = Document { links: Default::default(), ..measured("node5", 4, |_, _| 1.0) };
    assert_odd_node(&unlinked, 3, "12 of its results are over a kind of link that no other node has there");
    let mut other = healthy();
    other.devices.iter_mut().for_each(|gpu| gpu.name = "Other GPU".into());
    assert_odd_node(&other, 3, "no other node has 4 x Other GPU to compare it with");
    let folder = fleet_with(&healthy());
    assert_eq!(verdict(folder.write("5.json", ""), "."), (1, "4 of 5 pass; 5: ./5.json: it is empty".into()));
    folder.refuses("compare 1.json 2.json absent.json", "absent.json");
}

#[test]
fn an_expected_node_that_wrote_nothing_fails() {
    let folder = fleet_with(&healthy());
    assert_eq!(verdict(&folder, ". --expect 5").0, 0);
    assert_eq!(verdict(&folder, ". --expect 6"), (1, "5 of 6 pass; node 6 of 6: wrote no result".into()));
    folder.write("hosts", "\u{feff}# rack 2\r\nNode1.lan slots=8\r\nnode2:8\r\n\r\nnode9\r\nnode9\r\n");
    assert_eq!(verdict(&folder, ". --expect hosts"), (1, "5 of 6 pass; node9: wrote no result".into()));
    assert_eq!(verdict(folder.write("hosts", "node[1-3,5]\nnode4"), ". --expect hosts").0, 0);
    assert_eq!(
        verdict(&folder, "1.json 2.json --expect node[1-2,09]"),
        (1, "2 of 3 pass; node09: wrote no result".into())
    );
    folder
        .write("hosts", "node[5-1]")
        .refuses("compare . --expect hosts", "hosts: line 1: \"node[5-1]\" has a range that runs");
    folder.refuses("compare . --expect node1", "for a single host, put a comma after its name");
    assert_eq!(verdict(&Folder::new(), ". --expect node1,"), (1, "0 of 1 pass; node1: wrote no result".into()));
    assert_eq!(verdict(&Folder::new(), ". --expect 1"), (1, "0 of 1 pass; node 1 of 1: wrote no result".into()));
}

#[test]
fn a_second_file_of_one_node_stands_in_for_no_other() {
    let (code, summary) = verdict(&fleet_with(&measured("node4", 4, usual)), ". --expect 5");
    assert_eq!((code, &*summary), (1, "4 of 6 pass; node 5 of 5: wrote no result; 5: it is the same node as ./4.json"));
}

#[test]
fn a_fleet_of_other_tools_logs_is_judged_too() {
    let folder = Folder::new();
    for (name, microseconds) in [("a.log", 100.0), ("b.log", 102.0), ("c.log", 153.0)] {
        folder.write(name, Nccl::allreduce(4, &[microseconds]).text());
    }
    let summary =
        "2 of 3 pass; c: allreduce of 4 MiB among 4 GPUs is 50% slower than the fleet, at 153 µs against 102 µs";
    assert_eq!(verdict(&folder, "a.log b.log c.log"), (1, summary.into()));
}

/// Five healthy nodes, after `change` has had each with its number.
fn changed(change: impl Fn(u32, &mut Document)) -> Folder {
    let folder = Folder::new();
    for number in 1..=5 {
        let mut node = measured(&format!("node{number}"), 4, usual);
        change(number, &mut node);
        folder.save(&format!("{number}.json"), &node);
    }
    folder
}

#[test]
fn a_node_with_narrower_pcie_fails() {
    let folder = changed(|number, node| {
        node.devices[1].pcie = Some(Pcie { width: Some(if number == 5 { 8 } else { 16 }), ..Pcie::default() });
    });
    assert_eq!(
        verdict(&folder, "."),
        (1, "4 of 5 pass; node5: 0000:25:00.0 has PCIe x8, and on other nodes x16".into())
    );
}

#[test]
fn differing_drivers_are_named_and_fail_nothing() {
    let folder = changed(|number, node| {
        node.host.drivers.insert("nvidia".into(), if number < 3 { "570.1" } else { "580.2" }.into());
    });
    folder.run("compare .").expect(0).says("nvidia 570.1 on node1, node2, and 580.2 on most");
}

#[test]
fn a_result_from_long_before_the_others_does_not_count() {
    let started = |days: [u32; 5]| {
        changed(|number, node| node.host.started = Some(format!("2026-03-{:02}T10:00:00Z", days[number as usize - 1])))
    };
    assert_eq!(
        verdict(&started([20, 20, 20, 20, 8]), "."),
        (3, "4 of 5 pass; node5: its result is 12 days older than the others".into())
    );
    assert_eq!(verdict(&started([16, 17, 18, 19, 20]), ".").0, 0);
}

#[test]
fn a_stale_result_with_gpus_that_no_other_node_has_is_only_stale() {
    let folder = changed(|number, node| {
        node.host.started = Some(format!("2026-03-{}T10:00:00Z", if number == 5 { "08" } else { "20" }));
        if number == 5 {
            node.devices.iter_mut().for_each(|gpu| gpu.name = "Older GPU".into());
        }
    });
    assert_eq!(verdict(&folder, "."), (3, "4 of 5 pass; node5: its result is 12 days older than the others".into()));
}

#[test]
fn one_share_of_a_crowd_may_differ_by_less_than_a_factor_of_two() {
    let with_share = |rate: f64| {
        changed(|number, node| {
            let share = measured("", 2, |_, _| if number == 5 { rate } else { 100.0 }).results.remove(0);
            node.results.push(share.edited(|row| row.settings.pattern = Some(Pattern::AllToAll)));
        })
    };
    assert_eq!([60.0, 45.0].map(|rate| verdict(&with_share(rate), ".").0), [0, 1]);
}

#[test]
fn hosts_of_one_short_name_in_two_domains_are_two_nodes() {
    let folder = Folder::new();
    for host in ["gpu1.rack1.lan", "gpu2.rack1.lan"] {
        folder.save(&format!("{host}.json"), &measured(host, 4, usual));
    }
    folder.write("hosts", "gpu1.rack1.lan\ngpu2.rack1.lan\ngpu1.rack2.lan\n");
    assert_eq!(verdict(&folder, ". --expect hosts"), (1, "2 of 3 pass; gpu1.rack2.lan: wrote no result".into()));
}

#[test]
fn an_earlier_report_in_the_folder_is_no_node() {
    let folder = fleet_with(&healthy());
    folder.run("compare 1.json 2.json --output pair.txt").expect(0);
    folder.run("show 1.json 2.json --output sides.txt --output columns.json").expect(0);
    for _ in 0..2 {
        folder.run("compare . --output report.txt").expect(0).says("5 of 5 pass");
    }
}
