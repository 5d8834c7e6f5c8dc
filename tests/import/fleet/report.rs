//! What a fleet's report tells a vendor.

use super::{changed, usual};
use crate::common::invented::{Edit, gpu};
use crate::folder::Folder;
use crate::machines::measured;
use p2pbench::model::Status;
use serde_json::{Value, json};

/// Node 3 corrupts data from one GPU, node 4 has lost a GPU, and one GPU of node 5 is slow.
fn fleet() -> Folder {
    changed(|number, node| {
        match number {
            3 => node.results[..3].iter_mut().for_each(|row| *row = row.without_figures(Status::Corrupt, "wrong")),
            4 => {
                *node = measured("node4", 3, usual);
                node.devices[2].pci = Some("0000:3b:00.0".into());
            }
            5 => {
                *node = measured("node5", 4, |from, to| usual(from, to) * if from == 2 || to == 2 { 0.8 } else { 1.0 })
            }
            _ => {}
        }
        node.host.started = Some(format!("2026-03-20T10:0{number}:00Z"));
        node.host.drivers.insert("nvidia".into(), "580.2".into());
        for (index, gpu) in node.devices.iter_mut().enumerate() {
            gpu.serial = (number != 3).then(|| format!("165{number}{index}"));
            gpu.vbios = Some("96.00.74".into());
        }
    })
}

#[test]
fn it_gives_the_date_the_drivers_and_each_bad_gpus_identity_and_figures() {
    let folder = fleet();
    for format in ["table", "markdown"] {
        let text = folder.run(&format!("compare . --format {format}")).expect(1).stdout.replace(['|', '*', '\\'], "");
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        for words in [
            "2026-03-20T10:01:00Z to 2026-03-20T10:05:00Z · nvidia 580.2",
            "node5 2026-03-20T10:05:00Z · nvidia 580.2",
            "cuda:2 0000:30:00.0 16552 96.00.74 GPU-node5-2",
            "240 GB/s 300 GB/s",
            "cuda:2 240 80% 240 80% · 240 80%",
            "cuda:0 0000:1a:00.0 not read 96.00.74 GPU-node3-0",
            "cuda:0 · corrupt corrupt corrupt",
            "missing GPU: 0000:30:00.0",
        ] {
            assert!(text.contains(words), "no {words:?} in {text}");
        }
        assert!(!text.contains("GPU-node5-1") && !text.contains("GPU-node1"), "{text}");
    }
}

#[test]
fn json_and_csv_have_the_same_evidence() {
    let folder = fleet();
    let (_, fleet) = folder.json::<Value>("compare .");
    let [corrupt, short, slow, sound] = [0, 1, 2, 3].map(|at| &fleet["nodes"][at]["evidence"]);
    let found = json!([corrupt["suspects"], short["missing_gpus"], slow["suspects"], sound]);
    assert_eq!(found, json!([[gpu(0)], ["0000:30:00.0"], [gpu(2)], null]));
    assert_eq!(short["figures"][0]["fleet_median"].as_f64().map(f64::round), Some(300.0));
    folder.run("compare . --format csv").says(",,0000:30:00.0,GPU-node5-2,16552,96.00.74");
}

#[test]
fn a_bus_that_was_numbered_anew_names_no_missing_gpu() {
    let folder = changed(|number, node| {
        if number == 5 {
            *node = measured("node5", 3, usual);
            node.devices[2].pci = Some("0000:31:00.0".into());
        }
    });
    assert_eq!(super::verdict(&folder, ".").1, "4 of 5 pass; node5: it has 3 of the 4 GPUs that others have");
}

#[test]
fn the_chart_has_every_node_even_one_that_wrote_nothing() {
    let html = fleet().run("compare . --expect node[1-6] --format html").expect(1).stdout;
    let bar = regex::Regex::new(r#"<li class="(\w+)"[^>]*><div><span>([^<]*)</span></div><b>(\w+)"#).unwrap();
    let bars: Vec<_> = bar.captures_iter(&html).map(|found| found.extract::<3>().1.join(" ")).collect();
    assert_eq!(
        bars,
        ["good 100 node1", "good 100 node2", "bad 100 node3", "bad × node4", "bad 80 node5", "bad × node6"]
    );
}

#[test]
fn machines_that_are_no_fleet_are_pointed_to_show() {
    let folder = Folder::new();
    [2, 3, 4].iter().for_each(|&gpus| _ = folder.save(&format!("{gpus}.json"), &measured("", gpus, usual)));
    folder.run("compare .").says("`p2pbench show` with the same files sets them side by side");
}
