//! Invented results. No figure here was measured.

use p2pbench::model::*;
use p2pbench::units::{GIB, KIB, MIB};

/// Text that would act on a terminal, a spreadsheet, a Markdown table or a browser.
pub const HOSTILE: &str = "=1+1 \u{1b}[2J\r\n\u{202e}|`x`\"\\ <img src=x onerror=document.title=1> [a](b)";

pub fn gpu(index: usize) -> String {
    format!("cuda:{index}")
}

pub fn pairs(gpus: usize) -> impl Iterator<Item = Vec<String>> {
    (0..gpus).flat_map(move |from| (0..gpus).filter(move |&to| to != from).map(move |to| vec![gpu(from), gpu(to)]))
}

/// Groups of four GPUs share NVLink; the groups are on different sockets.
pub fn machine(gpus: usize) -> Document {
    let device = |index: usize| Device {
        id: gpu(index),
        name: "NVIDIA H100 80GB HBM3".into(),
        pci: Some(format!("0000:{:02x}:00.0", 0x18 + index)),
        uuid: Some(format!("GPU-00000000-0000-0000-0000-{index:012}")),
        architecture: Some("sm_90".into()),
        memory_bytes: Some(80 * GIB),
        bar_bytes: Some(128 * GIB),
        numa_node: Some(index as u32 / 4),
        pcie: Some(Pcie { generation: Some(5), max_generation: Some(5), width: Some(16), max_width: Some(16) }),
        ..Device::default()
    };
    let mut document = Document::new(Source::this_program());
    document.devices = (0..gpus).map(device).collect();
    for ends in pairs(gpus) {
        let near = document.device(&ends[0]).unwrap().numa_node == document.device(&ends[1]).unwrap().numa_node;
        let (class, lanes) = if near { (LinkClass::Nvlink, 18) } else { (LinkClass::CrossSocket, 16) };
        let [from, to] = ends.try_into().unwrap();
        document.links.push(Link { from, to, class, lanes: Some(lanes), peer_access: Some(true) });
    }
    document.host.name = Some("node17".into());
    document.host.started = Some("2026-01-02T03:04:05Z".into());
    document.coverage = format!("{gpus} of {gpus} GPUs");
    Document { complete: true, verdict: Verdict::Pass, summary: "every link carries data intact".into(), ..document }
}

/// 201 samples, skewed as times are, with a median of `p50`.
pub fn samples(p50: f64) -> Samples {
    (1..=201).map(|rank| p50 * (1.0 + 0.03 * (f64::from(rank) / f64::from(202 - rank)).ln())).collect()
}

pub fn row(test: Test, devices: Vec<String>, size: u64, settings: Settings, p50: f64) -> Measurement {
    let route = if devices[0] == devices[1] { Route::Local } else { Route::Peer };
    Measurement::new(test, devices, Some(route), Some(size), settings).with_samples(&samples(p50), 1)
}

pub fn latency(devices: Vec<String>, p50: f64) -> Measurement {
    row(Test::Latency, devices, 8, Settings { order: Some(Order::Relaxed), ..Settings::default() }, p50)
}

pub fn bandwidth(devices: Vec<String>, pattern: Pattern, gb_per_s: f64) -> Measurement {
    let engine = Some(Engine::Copy);
    let access = Some(Access::Write);
    let settings = Settings { engine, access, pattern: Some(pattern), ..Settings::default() };
    row(Test::Bandwidth, devices, 64 * MIB, settings, (64 * MIB) as f64 / gb_per_s)
}

pub fn checks(devices: Vec<String>) -> [Measurement; 6] {
    use Mechanism::*;
    [Ipc, CopyEngine, KernelRead, KernelWrite, Ordering, HostRoute].map(|mechanism| {
        let route = if mechanism == HostRoute { Route::Host } else { Route::Peer };
        let settings = Settings { mechanism: Some(mechanism), ..Settings::default() };
        Measurement { verified: true, ..Measurement::new(Test::Check, devices.clone(), Some(route), None, settings) }
    })
}

/// From 1 KiB to 1 GiB in steps of four: 5 µs plus the time at 200 GB/s, all times `slowness`.
pub fn sweep(gpus: usize, algo: Algo, slowness: f64) -> Vec<Measurement> {
    let dtype = Some(Dtype::F32);
    let reduce = Some(Reduce::Sum);
    let settings = Settings { algo: Some(algo), dtype, reduce, launch: Some(Launch::Graph), ..Settings::default() };
    let step = |size: u64| {
        let ns = slowness * (5000.0 + size as f64 / 200.0);
        let mut row = row(Test::Collective(Op::Allreduce), (0..gpus).map(gpu).collect(), size, settings.clone(), ns);
        let ours = if size < MIB { "packet" } else { "direct" };
        row.details.algorithm = Some(if algo == Algo::Ccl { "NCCL 2.28.3" } else { ours }.into());
        (row.details.enqueue_ns, row.details.slowest_rank, row.details.slowest_lag_ns) =
            (Some(900.0), Some(1), Some(120.0));
        row.time_ns.as_mut().unwrap().batch = Some(20);
        row
    };
    (0..=10).map(|power| step(KIB << (2 * power))).collect()
}

/// What a run with no arguments holds.
pub fn quick(gpus: usize) -> Document {
    let mut document = machine(gpus);
    let mut results: Vec<Measurement> = pairs(gpus).flat_map(checks).collect();
    for ends in pairs(gpus) {
        let near = document.link(&ends[0], &ends[1]).unwrap().class.is_fabric();
        results.push(latency(ends.clone(), if near { 700.0 } else { 1500.0 }));
        results.push(bandwidth(ends.clone(), Pattern::Pairs, if near { 370.0 } else { 40.0 }));
        results.push(bandwidth(ends, Pattern::AllToAll, if near { 120.0 } else { 9.0 }));
    }
    let total =
        results.iter().filter(|row| row.settings.pattern == Some(Pattern::AllToAll)).filter_map(|row| row.gb_per_s);
    let mut sum = bandwidth((0..gpus).map(gpu).collect(), Pattern::AllToAll, total.sum());
    sum.settings.summed = Some(true);
    results.push(sum);
    results.extend(sweep(gpus, Algo::Auto, 1.0).into_iter().step_by(2));
    document.results = results;
    document
}

/// Eight GPUs, of which `cuda:3` corrupts what it writes and `cuda:0 → cuda:1` is slow.
pub fn faulty() -> Document {
    let mut document = quick(8);
    for row in &mut document.results {
        let writes = row.settings.mechanism == Some(Mechanism::KernelWrite) || row.test == Test::Latency;
        if writes && row.devices[0] == gpu(3) {
            *row = row.clone().without_figures(Status::Corrupt, "4 wrong words");
        }
        if row.settings.pattern == Some(Pattern::Pairs) && row.devices == [gpu(0), gpu(1)] {
            *row = bandwidth(row.devices.clone(), Pattern::Pairs, 250.0);
        }
    }
    let lagging = Finding::new("lagging-link", Severity::Suspicion, "bandwidth is 32% below its class");
    document.findings.push(lagging.about([gpu(0), gpu(1)]).advising("nvidia-smi nvlink -s"));
    Document { verdict: Verdict::Fail, summary: "cuda:3 corrupts data".into(), ..document }
}

/// `HOSTILE` wherever a file or a device can put text.
pub fn hostile() -> Document {
    let mut document = quick(3);
    let text = || Some(HOSTILE.to_string());
    (document.host.name, document.source.version) = (text(), text());
    (document.summary, document.coverage, document.devices[0].name) = (HOSTILE.into(), HOSTILE.into(), HOSTILE.into());
    document.findings.push(Finding::new(HOSTILE, Severity::Note, HOSTILE).advising(HOSTILE));
    document.results[0] = document.results[0].clone().without_figures(Status::Failed, HOSTILE);
    for mut row in sweep(3, Algo::Plan, 2.0) {
        (row.settings.plan, row.details.algorithm) = (text(), text());
        document.results.push(row);
    }
    let renamed =
        serde_json::to_string(&document).unwrap().replace("\"cuda:2\"", &serde_json::to_string(HOSTILE).unwrap());
    serde_json::from_str(&renamed).unwrap()
}

pub fn with_results(gpus: usize, results: impl IntoIterator<Item = Measurement>) -> Document {
    Document { results: results.into_iter().collect(), ..machine(gpus) }
}

/// Matches the rows of two documents of the same shape, with a tolerance of 10%.
pub fn compared(before: &Document, after: &Document) -> Comparison {
    let case = |(before, after): (&Measurement, &Measurement)| {
        let metric = Metric::for_test(after.test);
        let [before_figure, after_figure] = [before, after].map(|row| metric?.of(row));
        let ratio = before_figure.zip(after_figure).map(|(before, after)| after / before);
        let changed = before.status != after.status || ratio.is_some_and(|ratio| (ratio - 1.0).abs() > 0.1);
        let outcome = if changed { Outcome::Worse } else { Outcome::Same };
        let (before, after, note) = (before.clone(), after.clone(), after.reason.clone());
        MatchedCase { before, after, metric, before_figure, after_figure, ratio, outcome, note }
    };
    let side = |file: &str, document: &Document| {
        let Document { source, host, complete, verdict, .. } = document.clone();
        Side { file: file.into(), source, host: host.name, started: host.started, complete, verdict }
    };
    let subject = "driver cuda".into();
    let versions = ["570.86", "580.17"].map(|version| Some(version.to_string()));
    Comparison {
        format: COMPARISON_FORMAT.into(),
        verdict: after.verdict,
        summary: after.summary.clone(),
        tolerance: 0.1,
        before: side("old.json", before),
        after: side("new.json", after),
        changes: vec![Change { subject, before: versions[0].clone(), after: versions[1].clone(), regression: false }],
        cases: before.results.iter().zip(&after.results).map(case).collect(),
        only_before: sweep(2, Algo::Ccl, 2.0),
        only_after: Vec::new(),
    }
}
