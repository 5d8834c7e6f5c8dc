//! What launchers and log collectors put before each line.

use crate::parsers::{allreduce, by_cell, parse};
use crate::posted::means;
use crate::properties::{FORMATS, output};
use crate::tools::{self, Nccl};
use itertools::Itertools;
use p2pbench::model::Verdict;

/// `{}` stands for a number that changes from line to line.
const TAGS: [&str; 20] = [
    "[1,0]<stdout>:",
    "[prterun-elm7-4021@1,0]<stdout>: ",
    "Sat Jan  2 04:49:{} 2027[1,0]<stdout>:",
    "[0] ",
    " 0: ",
    "[default0]:",
    "[rank0]: ",
    "elm-7: ",
    "10.0.0.7: ",
    "[pod/bench-x7k2p/launcher] ",
    "[pod/bench-x7k2p/launcher] 2027-01-02T04:49:{}.123456789Z ",
    "2027-01-02T04:49:{}.1234567Z stdout F ",
    "bench-1  | ",
    "bench\tRun the test\t2027-01-02T04:49:{}.1234567Z ",
    "[2027-01-02 04:49:{}] ",
    "Jan 02 04:49:{} elm-7 bench.sh[4021]: ",
    "(worker pid=4021, ip=10.0.0.7) ",
    "#12 {}.25 ",
    "    {}\t",
    "> > ",
];

fn tagged(text: &str, tag: &str) -> String {
    let tagged = |(line, number): (&str, usize)| format!("{}{line}\n", tag.replace("{}", &number.to_string()));
    text.lines()
        .zip(10..)
        .map(|(line, number)| tagged((line, if tag.contains(':') { 10 + number / 4 % 50 } else { number })))
        .collect()
}

#[test]
fn no_tag_changes_any_tools_output() {
    for text in (0..FORMATS - 1).map(|format| output(format, 3, &[1.25, 18.5, 112.75])) {
        let clean = parse(&text).unwrap();
        for tag in TAGS {
            let posted = format!("$ ./bench.sh\n{}", tagged(&text, tag));
            assert_eq!(parse(&posted).as_ref(), Ok(&clean), "{posted}");
        }
    }
}

#[test]
fn a_tag_that_is_repeated_inside_a_row_changes_nothing() {
    for tag in [0, 1, 2, 3, 5].map(|at| TAGS[at].replace("{}", "49")) {
        let flushed = tagged(&allreduce(), &tag)
            .replace("    -1", &format!("    -1{tag}"))
            .replace("     0  ", &format!("     0{tag}  "));
        assert_eq!(parse(&flushed), parse(&allreduce()), "{flushed}");
    }
}

#[test]
fn another_ranks_failure_is_seen() {
    let log = tagged(&allreduce(), TAGS[0]) + "[1,3]<stdout>:elm-7: Test NCCL failure common.cu:9 'remote error'\n";
    assert_eq!(parse(&log).unwrap().verdict, Verdict::Fail);
}

fn at_once(oak: &str, pine: &str) -> String {
    tagged(oak, "oak: ").lines().interleave(tagged(pine, "pine: ").lines()).map(|line| format!("{line}\n")).collect()
}

#[test]
fn hosts_that_print_at_once_keep_their_own_figures() {
    let log = |host, times: &[f64]| Nccl::allreduce(4, times).text().replace("elm-7", host);
    let document = parse(&at_once(&log("oak", &[50.0, 80.0]), &log("pine", &[60.0, 90.0]))).unwrap();
    assert_eq!((means(&document), document.verdict), (vec![50.0, 80.0, 60.0, 90.0], Verdict::Pass));
    assert_eq!([0, 4].map(|at| &document.results[at].devices[0]), ["cuda:0@oak", "cuda:0@pine"]);
    let document = parse(&at_once(&tools::p2p_sample(2, &by_cell), &tools::p2p_sample(2, &|_, _| 7.0))).unwrap();
    let first =
        |host| document.results.iter().find(|row| row.devices == [0, 1].map(|gpu| format!("cuda:{gpu}@{host}")));
    assert_eq!(["oak", "pine"].map(|host| first(host).unwrap().gb_per_s), [Some(10.01), Some(7.0)]);
}
