//! Gauges in Prometheus's text format, in its base units of seconds and bytes.

use super::text::{or_blank, printable};
use crate::model::{Document, Row, Verdict};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

/// By name and help, then by labels: the collector rejects a whole file that repeats a series.
#[derive(Default)]
struct Gauges(BTreeMap<(&'static str, &'static str), BTreeMap<String, f64>>);

impl Gauges {
    /// `labels` are as [`labels`] writes them.
    fn set(&mut self, name: &'static str, help: &'static str, labels: &str, value: Option<impl Into<f64>>) {
        if let Some(value) = value {
            let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
            self.0.entry((name, help)).or_default().insert(labels, value.into());
        }
    }
}

/// `from="cuda:0",to="cuda:1"`. A label without a value is left out.
fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let quoted = |value: &str| printable(value).replace('\\', "\\\\").replace('"', "\\\"");
    let present = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    present.map(|(name, value)| format!("{name}=\"{}\"", quoted(&value))).join(",")
}

pub fn metrics(document: &Document) -> String {
    let mut gauges = Gauges::default();
    add_run(&mut gauges, document);
    add_machine(&mut gauges, document);
    add_errors(&mut gauges, document);
    // Gauges show the present state: a long run's latest interval, and each case's latest result.
    let interval = document.endurance.as_ref().and_then(|endurance| endurance.latest.as_ref());
    let results = interval.map_or(&document.results, |interval| &interval.results);
    let latest: BTreeMap<String, &Row> = results.iter().map(|row| (case(document, row), row)).collect();
    latest.iter().for_each(|(case, row)| add_result(&mut gauges, case, row));
    let mut out = String::new();
    for ((name, help), series) in gauges.0 {
        out += &format!("# HELP p2pbench_{name} {help}\n# TYPE p2pbench_{name} gauge\n");
        out.extend(series.iter().map(|(labels, value)| format!("p2pbench_{name}{labels} {value}\n")));
    }
    out
}

fn add_run(gauges: &mut Gauges, document: &Document) {
    for verdict in [Verdict::Pass, Verdict::Unmeasured, Verdict::Fail] {
        let labels = labels([("verdict", verdict.to_string())]);
        gauges.set("verdict", "1 for the run's verdict.", &labels, Some(document.verdict == verdict));
    }
    gauges.set("complete", "0 while the run is going, or if it was cut short.", "", Some(document.complete));
    let seconds = |time: Option<SystemTime>| Some(time?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64());
    gauges.set("start_time_seconds", "When the run began.", "", seconds(document.started()));
    let updated = document.endurance.as_ref().and_then(|endurance| endurance.period.end()).or(document.started());
    let help = "When the latest interval of a long run ended, or else when the run began.";
    gauges.set("last_update_time_seconds", help, "", seconds(updated));
    for finding in &document.findings {
        let severity = finding.severity.to_string();
        let devices = finding.devices.iter().join(" ");
        let labels = labels([("kind", finding.kind_name()), ("severity", severity), ("devices", devices)]);
        gauges.set("finding", "1 for each finding.", &labels, Some(1));
    }
}

fn add_errors(gauges: &mut Gauges, document: &Document) {
    let mut set = |name, help, count: Option<u64>| gauges.set(name, help, "", count.map(|count| count as f64));
    let long = document.endurance.as_ref();
    let failed = document.results.iter().filter(|row| row.is_failure()).count() as u64;
    let errors = long.map_or(failed, |long| long.period.errors);
    set("errors", "Results that were corrupt, timed out or failed, since the run began.", Some(errors));
    let latest = long.and_then(|long| long.latest.as_ref());
    set("interval_errors", "Such results in the latest interval.", latest.map(|latest| latest.errors));
    set("intervals", "Intervals of a long run that have ended.", long.map(|long| long.intervals));
    set("limits_missed", "Limits that were missed, once for each pass.", long.map(|long| long.period.limits_missed));
    set("verified_bytes", "What a long run has verified.", long.map(|long| long.period.bytes_verified));
    for gpu in &document.health {
        for (counter, count) in gpu.counts() {
            let name = serde_json::to_value(counter).expect("it is a plain name");
            let labels = labels([("device", gpu.device.to_string()), ("counter", or_blank(name.as_str()))]);
            gauges.set(
                "gpu_errors",
                "A GPU's error counter, since the driver was loaded.",
                &labels,
                Some(count.total as f64),
            );
            gauges.set("gpu_new_errors", "Its rise since the run began.", &labels, Some(count.rise as f64));
        }
    }
}

fn add_machine(gauges: &mut Gauges, document: &Document) {
    for device in &document.devices {
        let pci = or_blank(device.pci.as_ref());
        let uuid = or_blank(device.uuid.as_ref());
        let labels =
            labels([("device", device.id.to_string()), ("name", device.name.clone()), ("pci", pci), ("uuid", uuid)]);
        gauges.set("device_info", "1 for each device.", &labels, Some(1));
    }
    for link in document.links.iter() {
        let labels = labels([
            ("from", link.from.to_string()),
            ("to", link.to.to_string()),
            ("link_class", link.class.to_string()),
        ]);
        gauges.set("link_lanes", "Bonded NVLinks, or the width of xGMI or PCIe.", &labels, link.lanes);
        gauges.set("link_peer_access", "1 if the driver grants peer access.", &labels, link.peer_access);
    }
}

/// The labels of a row's case.
fn case(document: &Document, row: &Row) -> String {
    let key = &row.key;
    let mut pairs = vec![
        ("test", key.test().to_string()),
        ("route", or_blank(key.route)),
        ("size_bytes", or_blank(key.size_bytes)),
    ];
    match &key.parties[..] {
        [from, to] if !key.test().is_collective() => {
            let class = or_blank(document.link(from, to).map(|link| link.class));
            pairs.extend([("from", from.to_string()), ("to", to.to_string()), ("link_class", class)]);
        }
        all => pairs.push(("devices", all.iter().join(" "))),
    }
    pairs.extend(key.settings().iter().map(|setting| (setting.axis().name(), setting.to_string())));
    labels(pairs)
}

fn add_result(gauges: &mut Gauges, case: &str, row: &Row) {
    gauges.set("result_ok", "1 if the case was measured and nothing was wrong.", case, Some(row.result.is_ok()));
    gauges.set("result_failed", "1 if the case was corrupt, timed out or failed.", case, Some(row.is_failure()));
    if row.result.is_err() {
        return;
    }
    let bytes = |gb_per_s: Option<f64>| gb_per_s.map(|rate| (rate * 1e9).round());
    gauges.set("bandwidth_bytes_per_second", "Bandwidth, or a collective's algbw.", case, bytes(row.gb_per_s()));
    gauges.set("bus_bandwidth_bytes_per_second", "A collective's busbw.", case, bytes(row.bus_gb_per_s()));
    gauges.set("signals_per_second", "Signals, each consumed by one wait.", case, row.signals_per_s());
    let Some(time) = row.time_ns() else { return };
    let times = [time.min, time.p50, time.p90, time.p99, time.p999, time.max, time.mean];
    for (statistic, ns) in ["min", "p50", "p90", "p99", "p999", "max", "mean"].into_iter().zip(times) {
        let labels = format!("{case},statistic=\"{statistic}\"");
        let help = "Time of one operation. Latency is one way, unless access is read.";
        gauges.set("time_seconds", help, &labels, ns.map(|ns| ns / 1e9));
    }
}
