//! Gauges in Prometheus's text format, in its base units of seconds and bytes.

use super::text::{joined, printable, shown};
use crate::model::{Document, Row, Verdict};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

type Labels = Vec<(String, String)>;

/// By name and help, then by labels: the collector rejects a whole file that repeats a series.
#[derive(Default)]
struct Gauges(BTreeMap<(&'static str, &'static str), BTreeMap<String, f64>>);

impl Gauges {
    fn set(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: Option<impl Into<f64>>) {
        let quoted = |value: &str| printable(value).replace('\\', "\\\\").replace('"', "\\\"");
        let present = labels.iter().filter(|(_, value)| !value.is_empty());
        let labels = joined(present.map(|(name, value)| format!("{name}=\"{}\"", quoted(value))), ",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        if let Some(value) = value {
            self.0.entry((name, help)).or_default().insert(labels, value.into());
        }
    }
}

fn labels<const N: usize>(pairs: [(&str, String); N]) -> Labels {
    pairs.map(|(name, value)| (name.into(), value)).into()
}

pub fn metrics(document: &Document) -> String {
    let mut gauges = Gauges::default();
    add_run(&mut gauges, document);
    add_machine(&mut gauges, document);
    // Of a case that was measured again, only the latest result counts.
    let latest: BTreeMap<Labels, &Row> = document.results.iter().map(|row| (case(document, row), row)).collect();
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
    gauges.set("complete", "0 while the run is going, or if it was cut short.", &vec![], Some(document.complete));
    let started = document.started().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    gauges.set("start_time_seconds", "When the run began.", &vec![], started.map(|time| time.as_secs_f64()));
    for finding in &document.findings {
        let severity = finding.severity.to_string();
        let devices = finding.devices.iter().join(" ");
        let labels = labels([("kind", finding.kind_name()), ("severity", severity), ("devices", devices)]);
        gauges.set("finding", "1 for each finding.", &labels, Some(1));
    }
}

fn add_machine(gauges: &mut Gauges, document: &Document) {
    for device in &document.devices {
        let pci = shown(device.pci.as_ref());
        let uuid = shown(device.uuid.as_ref());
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

fn case(document: &Document, row: &Row) -> Labels {
    let mut case = labels([
        ("test", row.test().to_string()),
        ("route", shown(row.key.route)),
        ("size_bytes", shown(row.key.size_bytes)),
    ]);
    case.extend(match &row.key.parties[..] {
        [from, to] if !row.test().is_collective() => {
            let class = shown(document.link(from, to).map(|link| link.class));
            labels([("from", from.to_string()), ("to", to.to_string()), ("link_class", class)])
        }
        all => labels([("devices", all.iter().join(" "))]),
    });
    case.extend(row.key.settings().iter().map(|setting| (setting.axis().to_string(), setting.to_string())));
    case
}

fn add_result(gauges: &mut Gauges, case: &Labels, row: &Row) {
    gauges.set("result_ok", "1 if the case was measured and nothing was wrong.", case, Some(row.result.is_ok()));
    gauges.set("result_failed", "1 if the case was corrupt, timed out or failed.", case, Some(row.is_failure()));
    if row.result.is_err() {
        return;
    }
    let bytes = |gb_per_s: Option<f64>| gb_per_s.map(|rate| (rate * 1e9).round());
    gauges.set("bandwidth_bytes_per_second", "Bandwidth, or a collective's algbw.", case, bytes(row.gb_per_s()));
    gauges.set("bus_bandwidth_bytes_per_second", "A collective's busbw.", case, bytes(row.bus_gb_per_s()));
    gauges.set("signals_per_second", "Signals, each consumed by one wait.", case, row.signals_per_s());
    let time = row.time_ns().unwrap_or_default();
    let times = [time.min, time.p50, time.p90, time.p99, time.p999, time.max, time.mean];
    for (statistic, ns) in ["min", "p50", "p90", "p99", "p999", "max", "mean"].into_iter().zip(times) {
        let labels = [case.clone(), labels([("statistic", statistic.into())])].concat();
        let help = "Time of one operation. Latency is one way, unless access is read.";
        gauges.set("time_seconds", help, &labels, ns.map(|ns| ns / 1e9));
    }
}
