//! Output that is cut at either end, at every byte.

use crate::nccl_json;
use crate::parsers::allreduce;
use crate::posted::input;
use crate::properties::{FORMATS, output};
use p2pbench::import::{self, parse};
use p2pbench::model::{Document, Link, LinkClass, Row, Verdict};

/// All that a cut may not change of a row. It may take away the GPUs' names, the settings and the time to queue.
fn figures(row: &Row) -> String {
    let spec = &row.key.spec;
    let case = match spec.collective() {
        Some(spec) => format!("{:?}", (spec.dtype, spec.in_place)),
        None => format!("{:?}", (spec, &row.key.parties)),
    };
    format!("{case} {:?} {:?}", row.key.size_bytes, row.result)
}

fn is_part_of(link: &Link, whole: &Document) -> bool {
    whole.link(&link.from, &link.to).is_some_and(|other| {
        (link.class == LinkClass::Unknown || link.kind() == other.kind())
            && link.peer_access.is_none_or(|access| Some(access) == other.peer_access)
    })
}

/// `may_pass` says whether what is left could be all that a tool printed. Gives how many cuts were read.
fn check_every_cut(text: &str, may_pass: impl Fn(&Document, &Document) -> bool) -> usize {
    let whole = parse(text).unwrap();
    let known: Vec<_> = whole.results.iter().map(figures).collect();
    let places = (1..text.len()).filter(|&at| text.is_char_boundary(at));
    let mut read = 0;
    for cut in places.flat_map(|at| [&text[..at], &text[at..]]) {
        let Ok(part) = parse(cut) else { continue };
        read += 1;
        for row in &part.results {
            let same = known.iter().position(|known| *known == figures(row));
            let same = &whole.results[same.unwrap_or_else(|| panic!("{row:?} in\n{cut}"))];
            let is_named = part.findings.iter().all(|finding| finding.kind_name() != "unnamed-collective");
            assert!(row.test() == same.test() || !is_named, "{row:?} in\n{cut}");
            assert!(row.key.parties.known_count().is_none_or(|count| count == same.key.parties.len()), "{cut}");
        }
        assert!(part.links.iter().all(|link| is_part_of(link, &whole)), "{cut}");
        for device in part.devices.iter().filter(|device| device.numa_node.is_some()) {
            assert_eq!(device.numa_node, whole.device(&device.id).unwrap().numa_node, "{cut}");
        }
        assert!(part.verdict != Verdict::Pass || may_pass(&part, &whole), "{cut}");
        assert!(part.verdict != Verdict::Fail, "{cut}");
    }
    read
}

fn lacks_nothing(part: &Document, whole: &Document) -> bool {
    part.results.iter().map(figures).eq(whole.results.iter().map(figures)) && part.links == whole.links
}

/// The tables of AMD's tools can be asked for one by one, so a cut between two leaves what could be a whole output.
fn lacks_only_tables(part: &Document, whole: &Document) -> bool {
    part.source.tool.ends_with("-smi") && part.links.len() == whole.links.len() && part.results.is_empty()
}

#[test]
fn a_cut_gives_no_wrong_figure_and_passes_only_if_it_took_nothing_away() {
    for format in 0..FORMATS - 1 {
        let text = output(format, 3, &[1.25, 18.5, 112.75, 1024.0]);
        let is_amd_text = matches!(format, 5 | 6);
        let read = check_every_cut(&text, if is_amd_text { lacks_only_tables } else { lacks_nothing });
        assert!(read > text.len() / 2, "only {read} cuts of\n{text}");
    }
}

#[test]
fn a_cut_of_a_posted_file_does_neither() {
    let names = [
        "nccl-tag-inside-rows.log",
        "nccl-kubectl-prefix.log",
        "nccl-ranks-first-and-last.log",
        "nccl-ranks-absent-96.log",
        "nvbandwidth-no-running-line.txt",
        "p2p-sm-copy.txt",
        "topo-numa-list.txt",
    ];
    for text in names.map(input).into_iter().chain([nccl_json::written(2, 2)]) {
        assert!(check_every_cut(&text, lacks_nothing) > text.len() / 2, "{text}");
    }
    check_every_cut(&input("rocm-smi-indirect-xgmi.txt"), lacks_only_tables);
}

#[test]
fn a_cut_of_several_runs_passes_only_with_whole_runs() {
    for name in ["nccl-two-runs.log", "p2p-two-runs.txt"] {
        check_every_cut(&input(name), |part, whole| (2 * part.results.len()).is_multiple_of(whole.results.len()));
    }
}

#[test]
fn a_sweep_of_several_types_does_not_pass_after_the_largest_size_of_the_first() {
    let log = allreduce();
    let (head, footer) = log.split_at(log.find("# Out of").unwrap());
    let rows = head[head.find("     4194304").unwrap()..].replace("float", "int32");
    check_every_cut(&format!("{head}{rows}{footer}"), lacks_nothing);
}

#[test]
fn a_largest_error_that_is_cut_is_no_failure() {
    let log = "# nThread 1 nGpus 2 minBytes 1000000 maxBytes 1000000 step: 2(factor)\n\
        # Rank 0 Pid 5 on oak device 0 [0x1a] Tesla T4\n# Rank 1 Pid 5 on oak device 1 [0x1b] Tesla T4\n\
        # size count type redop time algbw busbw error time algbw busbw error\n\
        1000000 250000 float sum 100.0 10.00 10.00 2e-07 100.0 10.00 10.00 2e-07\n\
        # Out of bounds values : 0 OK\n# Avg bus bandwidth : 10\n";
    check_every_cut(log, lacks_nothing);
}

#[test]
#[ignore = "needs the corpus"]
fn no_cut_of_the_corpus_files_of_up_to_5_kb_gives_a_wrong_figure_or_a_pass() {
    for entry in std::fs::read_dir(crate::common::corpus().join("outputs")).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        if text.len() < 5000 && import::read(&path).is_ok() {
            check_every_cut(&text, |part, whole| lacks_nothing(part, whole) || lacks_only_tables(part, whole));
        }
    }
}
