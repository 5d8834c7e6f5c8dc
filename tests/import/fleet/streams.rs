//! A fleet's results, joined into one stream.

use super::{usual, verdict};
use crate::folder::Folder;
use crate::machines::measured;
use itertools::Itertools;

const SLOW: &str = "2 of 3 pass; n3: every link is 50% below the fleet, at 150 GB/s against 300 GB/s";

fn results() -> Vec<String> {
    let node = |(host, share)| measured(host, 4, move |from, to| share * usual(from, to));
    [("n1", 1.0), ("n2", 1.0), ("n3", 0.5)].map(|it| serde_json::to_string_pretty(&node(it)).unwrap() + "\n").into()
}

fn compared(stream: impl AsRef<[u8]>) -> (i32, String) {
    verdict(Folder::new().write("all.log", stream), "- < all.log")
}

/// Line by line in turn, as `kubectl logs --follow` gives them.
fn labelled(results: &[String], label: fn(usize) -> String) -> String {
    let lines = results.iter().enumerate().flat_map(|(node, text)| text.lines().enumerate().map(move |it| (node, it)));
    lines.sorted_by_key(|&(_, (number, _))| number).map(|(node, (_, line))| label(node) + line + "\n").collect()
}

#[test]
fn however_results_were_joined_they_are_the_same_fleet() {
    let results = results();
    let compact = results.iter().map(|text| serde_json::from_str::<p2pbench::model::Document>(text).unwrap());
    let compact = compact.map(|document| serde_json::to_string(&document).unwrap()).collect_vec();
    let utf16 = results.concat().replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for stream in [
        results.concat(),
        format!("==========\n== CUDA ==\n{{\"level\":\"info\"}}\n{}", results.join("note: one GPU is idle\n")),
        compact.join("\n"),
        compact.concat(),
        format!("[\n{}]", results.join(",")),
        labelled(&results, |node| format!("[pod/bench-{node}/main] ")),
        labelled(&results, |node| format!("[pod/bench-{node}/main] 2026-01-02T03:04:05.123456789Z ")),
        labelled(&results, |node| format!("{node:2}: ")) + "srun: error: n3: task 2: Exited with exit code 1\n",
        labelled(&results, |node| format!("n{}.lan: ", node + 1)),
        results.concat().lines().map(|line| format!("2026-01-02T03:04:05Z {line}\n")).collect(),
    ] {
        assert_eq!(compared(&stream), (1, SLOW.into()), "{stream:.300}");
    }
    assert_eq!(compared([vec![0xff, 0xfe], utf16].concat()), (1, SLOW.into()));
}

#[test]
fn two_files_of_which_one_is_a_stream_are_a_fleet() {
    let results = results();
    let folder = Folder::new();
    folder.write("rack1.log", results[..2].concat()).write("n3.json", &results[2]);
    assert_eq!(verdict(&folder, "rack1.log n3.json"), (1, SLOW.into()));
    assert_eq!(verdict(&folder, "rack1.log --expect n[1-3]"), (1, "2 of 3 pass; n3: wrote no result".into()));
}

#[test]
fn a_result_that_is_cut_at_either_end_fails_its_node_and_no_other() {
    let [first, second, _] = &results()[..] else { unreachable!() };
    let (code, summary) = compared([first, &second[..second.len() / 2], "\n", first].concat());
    assert!(
        code == 1 && summary.starts_with("2 of 3 pass; n2: ") && summary.contains("the result at line"),
        "{summary}"
    );
    let tail = second.lines().tail(10).join("\n") + "\n";
    let (code, summary) = compared([first, &*tail, second].concat());
    assert!(code == 1 && summary.starts_with("2 of 3 pass") && summary.ends_with("needs --tail=-1"), "{summary}");
    Folder::new().write("all.log", tail.repeat(3)).refuses("compare all.log", "needs --tail=-1");
}

#[test]
fn a_pod_that_wrote_only_an_error_fails_and_a_second_container_is_no_node() {
    let mut stream = labelled(&results()[..2], |node| format!("[pod/bench-{node}/main] "));
    stream += "[pod/bench-0/init] ready\n[pod/bench-7/main] exec format error\n";
    let (code, summary) = compared(stream);
    assert!(code == 1 && summary.starts_with("2 of 3 pass; bench-7: "), "{summary}");
    assert!(summary.ends_with("it wrote no result; its last line is \"exec format error\""), "{summary}");
}
