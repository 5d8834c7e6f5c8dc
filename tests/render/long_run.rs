//! A long run over time, in HTML, in JSON and for Prometheus.

use crate::assert_says;
use crate::common::TestEnv;
use crate::documents::*;
use p2pbench::model::*;

fn with_log(intervals: u64) -> TestEnv {
    let env = TestEnv::default();
    env.write("night.jsonl", interval_log(intervals));
    env
}

#[test]
fn prometheus_gets_the_latest_interval_the_errors_and_the_time() {
    let metrics = with_log(10).run("show night.jsonl --format prom").expect(0).stdout;
    let value = |start: &str| -> f64 {
        let line = metrics.lines().find(|line| line.starts_with(&format!("p2pbench_{start}"))).expect(start);
        line.rsplit(' ').next().unwrap().parse().unwrap()
    };
    assert!((value("bandwidth_bytes_per_second") / 360e9 - 1.0).abs() < 0.001, "{metrics}");
    assert_eq!(value("last_update_time_seconds"), (LOG_START + 600) as f64);
    assert_eq!(["errors ", "interval_errors", "intervals"].map(value), [1.0, 0.0, 10.0]);
    let crc = "{device=\"cuda:0\",counter=\"nvlink-crc\"}";
    assert_eq!([value(&format!("gpu_errors{crc}")), value(&format!("gpu_new_errors{crc}"))], [1020.0, 20.0]);
}

#[test]
fn a_timeline_stays_small_and_loses_no_dip() {
    let whole = with_log(250).measure("show night.jsonl", 0);
    let timeline = whole.endurance.unwrap().timeline.unwrap();
    assert_eq!((timeline.intervals_per_point, timeline.seconds.len(), timeline.seconds[62]), (4, 63, 15_000.0));
    let trace = timeline.traces.iter().find(|trace| matches!(trace.of, Traced::Case { .. })).unwrap();
    let rates: Vec<_> = trace.values.iter().map(|rate| rate.unwrap().round()).collect();
    assert_eq!((&rates[..3], rates.len()), ([366.0, 100.0, 358.0].as_slice(), 63));
}

#[test]
fn the_saved_whole_gives_the_same_charts_as_the_log() {
    let env = with_log(10);
    let html = env.run("show night.jsonl --format html --output night.json").expect(0).stdout;
    assert_says(&html, "New NVLink CRC errors so far");
    assert_eq!(env.run("show night.json --format html").expect(0).stdout, html);
}
