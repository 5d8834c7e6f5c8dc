//! Output as people post it. The files in `inputs` have made-up figures, and the shapes of real posts.

use crate::folder::Folder;
use crate::parsers::{allreduce, bridged, by_cell, join, parse};
use crate::tools::{self, Nccl};
use p2pbench::model::wire::Document;
use p2pbench::model::{LinkClass, Status, Verdict};

pub fn input(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/import/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(name: &str) -> Document {
    parse(&input(name)).unwrap()
}

/// The out-of-place means, in microseconds.
pub fn means(document: &Document) -> Vec<f64> {
    let apart = document.results.iter().filter(|row| row.settings.in_place == Some(false));
    apart.map(|row| row.time_ns.unwrap().mean.unwrap() / 1e3).collect()
}

fn kinds(document: &Document) -> Vec<&str> {
    document.findings.iter().map(|finding| &*finding.kind).collect()
}

/// The text without the lines that hold any of the `words`.
pub fn without(text: &str, words: &[&str]) -> String {
    text.split_inclusive('\n').filter(|line| !words.iter().any(|word| line.contains(word))).collect()
}

#[test]
fn each_posted_nccl_log_gives_its_figures_ranks_and_verdict() {
    let expected: [(_, _, _, &[&str]); 9] = [
        ("nccl-tag-inside-rows.log", 4, Verdict::Pass, &[]),
        ("nccl-kubectl-prefix.log", 4, Verdict::Pass, &[]),
        ("nccl-first-rank-lost-hash.log", 4, Verdict::Pass, &[]),
        ("nccl-J.json", 4, Verdict::Pass, &[]),
        ("nccl-ranks-first-and-last.log", 8, Verdict::Pass, &["ranks-unlisted"]),
        ("nccl-ranks-ellipsis.log", 8, Verdict::Pass, &["ranks-unlisted"]),
        ("nccl-two-ranks-unchecked.log", 2, Verdict::Pass, &["unnamed-collective"]),
        ("nccl-hung-second-collective.log", 4, Verdict::Unmeasured, &["incomplete"]),
        ("nccl-interrupted.log", 4, Verdict::Unmeasured, &["incomplete"]),
    ];
    for (name, ranks, verdict, findings) in expected {
        let document = read(name);
        assert_eq!(means(&document), [61.5, 83.2, 127.4], "{name}");
        assert_eq!((document.results.len(), document.verdict, &*kinds(&document)), (6, verdict, findings), "{name}");
        for row in &document.results {
            assert_eq!((&*row.test.to_string(), row.devices.len(), row.verified), ("allreduce", ranks, ranks > 2));
        }
    }
}

#[test]
fn the_last_line_says_where_a_run_stopped() {
    assert_eq!(
        read("nccl-hung-second-collective.log").summary,
        "sendrecv started on 4 ranks and printed no row (line 21)"
    );
    assert_eq!(
        read("nccl-interrupted.log").summary,
        "allreduce stopped after 4 MiB of 1 GiB, with no footer (line 15)"
    );
}

#[test]
fn a_run_that_is_killed_inside_a_row_keeps_the_half_that_it_finished() {
    for end in ["^C\n", "srun: Job step aborted\n3 total processes killed\n", "\n```\n"] {
        let log = input("nccl-interrupted.log");
        let document = parse(&format!("{}{end}", &log[..log.find("    126.1").unwrap()])).unwrap();
        assert_eq!((document.results.len(), means(&document)[2], document.verdict), (5, 127.4, Verdict::Unmeasured));
    }
}

#[test]
fn rows_that_were_taken_out_are_missed_with_or_without_an_ellipsis() {
    let log = allreduce();
    let row = log.lines().find(|line| line.contains("80.00")).unwrap();
    for stand_in in ["", "...", "[...]", "<snip>", "# … 20 more rows"] {
        let document = parse(&log.replace(row, stand_in)).unwrap();
        assert_eq!((means(&document), document.verdict), (vec![50.0, 150.0], Verdict::Unmeasured), "{stand_in}");
    }
}

#[test]
fn a_tail_without_a_header_gives_its_rows_and_ranks() {
    let document = parse(&without(&allreduce(), &["nThread", "Rank", "size"])).unwrap();
    assert_eq!((means(&document), document.verdict), (vec![50.0, 80.0, 150.0], Verdict::Unmeasured));
    assert_eq!(document.results[0].devices, ["rank:0", "rank:1", "rank:2", "rank:3"]);
}

#[test]
fn listed_ranks_keep_their_gpus_and_the_others_are_numbered() {
    let document = read("nccl-ranks-first-and-last.log");
    assert_eq!(document.results[0].devices[..5], ["cuda:0@elm1", "rank:1", "rank:2", "cuda:3@elm1", "cuda:0@elm2"]);
    assert!(document.findings[0].message.starts_with("the Rank lines of 4 of 8 ranks are missing"));
    assert_eq!(parse(&without(&allreduce(), &["Rank  3"])).unwrap().results[0].devices[3], "rank:3");
}

#[test]
fn ranks_that_the_figures_do_not_count_are_unknown_and_never_pass() {
    let document = read("nccl-ranks-absent-96.log");
    assert_eq!((means(&document), document.results[4].bus_gb_per_s), (vec![5903.1, 11420.0, 22710.0], Some(374.3)));
    assert_eq!((&*document.results[0].devices[0], document.verdict), ("ranks", Verdict::Unmeasured));
    let folder = Folder::new();
    folder.write("log", input("nccl-ranks-absent-96.log")).run("show log --output log.json").expect(0);
    folder.run("show log.json").expect(0).says("an unknown number of ranks");
    // The rates of a broadcast are the same on any number of ranks.
    let broadcast = Nccl { operation: "none", root: 0, bus_factor: 1.0, ..Nccl::allreduce(4, &[50.0]) }.text();
    let shortened = without(&broadcast, &["Rank  3"]).replace("Rank  2", "...");
    assert!(parse(&shortened).unwrap().summary.contains("the figures fit 2 or more"));
}

#[test]
fn an_ellipsis_below_a_whole_list_of_many_ranks_leaves_their_count() {
    let log = Nccl::allreduce(256, &[5000.0]).text().replace("#\n#   size", "...\n#   size");
    assert_eq!(parse(&log).map(|it| (it.results[0].devices.len(), it.verdict)), Ok((256, Verdict::Pass)));
}

#[test]
fn what_stands_around_a_whole_output_does_not_make_it_incomplete() {
    let posts = [
        format!("Avg bus bandwidth is low.\nI get Avg bus bandwidth : 12.5 with nThread 1:\n{}", allreduce()),
        allreduce() + "Summary:\n# Avg bus bandwidth    : 12.5\n",
        format!("Device 0: \"NVIDIA L40S\"\n{}", input("p2p-copy-engine.txt")),
        tools::nvidia_smi(2, &bridged) + "GPU0 is the slow one",
        format!("$ echo $?\nexit 0\n{}", tools::amd_smi(2)),
    ];
    for post in posts {
        assert_eq!(parse(&post).unwrap().verdict, Verdict::Pass, "{post}");
    }
}

#[test]
fn other_output_at_any_byte_of_a_row_gives_no_other_figure() {
    let log = allreduce();
    let whole = parse(&log).unwrap();
    let row = log.find("     8388608").unwrap();
    for message in ["elm-7:4021:4030 [0] NCCL INFO Connected\n", "4f2a9c:17:17 [3] NCCL INFO 2 coll channels\n"] {
        for at in row..row + log[row..].find('\n').unwrap() {
            let noisy = format!("{message}{}{message}{message}{}", &log[..at], &log[at..]);
            let Ok(document) = parse(&noisy) else { panic!("{noisy}") };
            assert!(document.results.iter().all(|row| whole.results.contains(row)), "{noisy}");
            assert_eq!(document.verdict == Verdict::Pass, document.results.len() == 6, "{noisy}");
            assert!(document.verdict == Verdict::Pass || at < log.find("   80.00").unwrap() - 2, "{noisy}");
        }
    }
}

#[test]
fn a_count_of_wrong_elements_that_is_cut_still_fails_and_is_not_given() {
    let log = Nccl { checks: ["0", "128"], ..Nccl::allreduce(4, &[50.0]) }.text();
    let document = parse(&log[..log.find("128\n").unwrap() + 1]).unwrap();
    let row = &document.results[1];
    assert_eq!(
        (document.verdict, row.status, row.reason.as_deref()),
        (Verdict::Fail, Status::Corrupt, Some("wrong elements"))
    );
}

#[test]
fn the_sum_line_names_a_test_of_nvbandwidths() {
    let document = read("nvbandwidth-no-running-line.txt");
    let rates: Vec<_> = document.results.iter().filter_map(|row| row.gb_per_s).collect();
    assert_eq!((&*rates, document.complete), (&[24.1, 19.7, 24.12, 19.65, 19.72, 19.68][..], false));
    assert_eq!(document.results[0].devices, ["cuda:1", "cuda:0"]);
}

#[test]
fn rows_below_an_ellipsis_are_not_given_to_the_test_above_it() {
    let tests: &[tools::NvbandwidthTest] =
        &[("device_to_device_memcpy_write_ce", &[&by_cell]), ("device_to_device_memcpy_read_sm", &[&|_, _| 7.0])];
    let text = tools::nvbandwidth("0.8", 3, tests);
    let abridged = format!("{}...{}", &text[..text.find("\n 1 ").unwrap() + 1], &text[text.rfind("\n 1 ").unwrap()..]);
    let [part, whole] = [abridged, text].map(|text| parse(&text).unwrap());
    assert_eq!((part.results.len(), part.complete), (6, false));
    assert!(part.results.iter().all(|row| whole.results.contains(row)));
}

#[test]
fn a_file_whose_only_test_is_left_out_is_unmeasured() {
    let document = read("nvbandwidth-0.7-latency-only.txt");
    assert_eq!((document.verdict, kinds(&document)), (Verdict::Unmeasured, vec!["left-out"]));
    assert!(!document.coverage.contains("topology"));
    let unversioned = parse(&without(&input("nvbandwidth-0.7-latency-only.txt"), &["Version"])).unwrap();
    assert_eq!(kinds(&unversioned), ["unknown-version", "incomplete"]);
}

#[test]
fn a_failure_of_the_sample_fails_and_keeps_the_matrices_above_it() {
    let text = input("p2p-copy-engine.txt");
    let head = &text[..text.find("Bidirectional").unwrap()];
    let document = parse(&format!("{head}Cuda failure p2pBandwidthLatencyTest.cu:192: 'unspecified'\n")).unwrap();
    assert_eq!((document.verdict, document.results.len()), (Verdict::Fail, 8));
}

#[test]
fn a_table_without_nvlink_gives_no_figure_a_class_and_yields_to_one_with_it() {
    let joined = Document::from(join(&input("p2p-copy-engine.txt"), &input("topo-mp.txt")).unwrap());
    assert_eq!((joined.links[0].class, kinds(&joined)), (LinkClass::Unknown, vec!["pcie-only"]));
    let both = parse(&format!("{}$ nvidia-smi topo -m\n{}", input("topo-mp.txt"), tools::nvidia_smi(2, &bridged)));
    assert_eq!(both.map(|both| (both.links[0].class, both.findings.len())), Ok((LinkClass::Nvlink, 0)));
}

#[test]
fn xgmi_through_another_gpu_is_marked_in_every_form() {
    let indirect = |text: &str| {
        let links = parse(text).unwrap().links.into_iter().filter(|link| link.indirect);
        links.map(|link| format!("{} {}", link.from, link.to)).collect::<Vec<_>>()
    };
    let rocm = r#"{"system": {"(Topology) Weight between DRM devices 0 and 2": "30",
        "(Topology) Link type between DRM devices 0 and 2": "XGMI"}}"#;
    let amd = r#"[{"gpu": 0, "links": [{"gpu": 2, "weight": 30, "link_type": "XGMI"}]},
        {"gpu": 2, "links": [{"gpu": 0, "weight": 30, "link_type": "XGMI"}]}]"#;
    for text in [&*input("rocm-smi-indirect-xgmi.txt"), rocm, amd] {
        assert_eq!(indirect(text), ["hip:0 hip:2", "hip:2 hip:0"]);
    }
    Folder::new().write("topo", input("rocm-smi-indirect-xgmi.txt")).run("show topo").says("xgmi indirect");
}

#[test]
fn a_gpus_numa_node_is_the_first_of_its_list() {
    let nodes: Vec<_> = read("topo-numa-list.txt").devices.iter().map(|device| device.numa_node).collect();
    assert_eq!(nodes, [Some(0), Some(1)]);
}

#[test]
fn a_shortened_topology_gives_the_rows_that_it_has() {
    let shortened = without(&tools::nvidia_smi(4, &bridged), &["GPU1\tNV"]).replace("GPU2\tPIX", "...");
    let document = parse(&shortened).unwrap();
    assert_eq!((document.devices.len(), document.links.len(), document.verdict), (4, 6, Verdict::Unmeasured));
}

#[test]
fn a_topology_that_does_not_fit_does_not_hide_the_figures_beside_it() {
    let document = parse(&(tools::nvidia_smi(2, &bridged) + &input("nccl-first-rank-lost-hash.log"))).unwrap();
    assert_eq!((document.results.len(), kinds(&document)), (6, vec!["topology-left-out"]));
}
