//! The file that nccl-tests writes with `-J`.

use crate::parsers::parse;
use crate::posted::means;
use itertools::Itertools;
use p2pbench::model::{Status, Verdict};

/// As the tool writes it: on one line, with booleans as strings, and only the first rank of each process.
pub fn written(processes: usize, gpus_each: usize) -> String {
    let ranks = processes * gpus_each;
    let process = |process: usize| {
        let rank = process * gpus_each;
        let place = format!(r#""rank":{rank},"group":0,"pid":41,"hostname":"elm{process}","device":0"#);
        format!(r#"{{{place},"device_hex":"0000:21:00","device_info":"NVIDIA L40S"}}"#)
    };
    let result = |(size, time): (u32, f64)| {
        let rate = f64::from(size) / time / 1e3;
        let bus = rate * (2.0 - 2.0 / ranks as f64);
        let figures = format!(r#"{{"time":{time:.6},"alg_bw":{rate:.6},"bus_bw":{bus:.6},"nwrong":0.000000}}"#);
        let case = format!(r#""size":{size},"count":{},"type":"float","redop":"sum","root":"    -1""#, size / 4);
        format!(r#"{{{case},"out_of_place":{figures},"in_place":{figures},"actual_iterations":20}}"#)
    };
    [
        r#"{"version":3,"start_time":"2026-12-01 09:00:00","args":["build\/all_reduce_perf","-J","out.json"],"#,
        r#""env":["TOKEN=s3cret","A=\"[{,"],"nccl_version":22809,"config":{"nthreads":1,"#,
        &format!(r#""ngpus":{gpus_each},"minimum_bytes":1048576,"maximum_bytes":2097152,"step_factor":2,"#),
        r#""aggregated_iterations":1,"validation":1,"graph":0,"blocking_collectives":"false","#,
        &format!(r#""devices":[{}]}},"#, (0..processes).map(process).join(",")),
        &format!(r#""results":[{}],"#, [(1 << 20, 61.5), (2 << 20, 83.25)].map(result).join(",")),
        r#""out_of_bounds":{"count":0,"okay":"true"},"average_bus_bandwidth":{"bandwidth":31.7,"okay":"unchecked"},"#,
        r#""errors":[""],"end_time":"2026-12-01 09:00:04"}"#,
    ]
    .concat()
}

#[test]
fn every_rank_of_a_process_counts_and_the_environment_is_not_copied() {
    let document = parse(&written(2, 4)).unwrap();
    assert_eq!((means(&document), document.verdict, document.findings.len()), (vec![61.5, 83.25], Verdict::Pass, 0));
    assert_eq!(
        document.results[0].devices[3..],
        ["cuda:3@elm0", "cuda:0@elm1", "cuda:1@elm1", "cuda:2@elm1", "cuda:3@elm1"]
    );
    assert_eq!(document.host.drivers["nccl"], "2.28.9");
    assert!(!serde_json::to_string(&document).unwrap().contains("s3cret"));
    assert_eq!(parse(&written(2, 4).replace("bandwidth", "bandwidith")), Ok(document));
}

#[test]
fn wrong_elements_and_a_missed_bandwidth_fail() {
    let document = parse(&written(1, 4).replacen("0.000000", "12.000000", 1)).unwrap();
    assert_eq!((document.verdict, document.results[0].status), (Verdict::Fail, Status::Corrupt));
    assert_eq!(parse(&written(1, 4).replace("unchecked", "false")).unwrap().verdict, Verdict::Fail);
}

#[test]
fn a_run_that_died_gives_what_it_finished_and_never_passes() {
    let text = written(1, 4);
    let head = &text[..text.rfind(r#","in_place""#).unwrap()];
    // After an error the tool closes its brackets. A kill leaves them open.
    for text in [format!("{head}}}]}}"), format!("{head},\"in_place\":{{\"time\":8")] {
        let document = parse(&text).unwrap();
        assert_eq!((document.results.len(), document.verdict), (3, Verdict::Unmeasured));
    }
    let before_any = format!("{}}}", &text[..text.find(r#","results""#).unwrap()]);
    assert!(parse(&before_any).unwrap().summary.starts_with("allreduce started on 4 ranks and printed no row"));
}

#[test]
fn files_that_were_joined_are_several_runs() {
    assert_eq!(parse(&written(1, 4).repeat(2)).unwrap().results[7].settings.run, Some(2));
}
