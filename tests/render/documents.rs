//! Invented results. No figure here was measured.

pub use crate::common::invented::*;
use p2pbench::judge::compare::compare;
use p2pbench::judge::{speed, verdict};
use p2pbench::model::wire::Settings;
use p2pbench::model::*;
use p2pbench::units::{GIB, KIB, MIB};

/// Text that would act on a terminal, a spreadsheet, a Markdown table or a browser.
pub const HOSTILE: &str = "=1+1 \u{1b}[2J\r\n\u{202e}|`x`\"\\ <img src=x onerror=document.title=1> [a](b)";

pub fn pairs(gpus: usize) -> impl Iterator<Item = Vec<Endpoint>> {
    (0..gpus).flat_map(move |from| (0..gpus).filter(move |&to| to != from).map(move |to| vec![gpu(from), gpu(to)]))
}

/// Groups of four GPUs share NVLink; the groups are on different sockets.
pub fn machine(gpus: usize) -> Document {
    let device = |index: usize| Device {
        name: "NVIDIA H100 80GB HBM3".into(),
        pci: Some(format!("0000:{:02x}:00.0", 0x18 + index)),
        uuid: Some(format!("GPU-00000000-0000-0000-0000-{index:012}")),
        architecture: Some("sm_90".into()),
        memory_bytes: Some(80 * GIB),
        bar_bytes: Some(128 * GIB),
        numa_node: Some(index as u32 / 4),
        pcie: Some(Pcie {
            generation: Some(5),
            max_generation: Some(5),
            width: Some(16),
            max_width: Some(16),
            ..Pcie::default()
        }),
        ..Device::new(gpu(index))
    };
    let mut document = Document::new(Source::this_program());
    document.devices = (0..gpus).map(device).collect();
    for ends in pairs(gpus) {
        let near = document.device(&ends[0]).unwrap().numa_node == document.device(&ends[1]).unwrap().numa_node;
        let (class, lanes) = if near { (LinkClass::Nvlink, 18) } else { (LinkClass::CrossSocket, 16) };
        let [from, to] = ends.try_into().unwrap();
        document.links.push(Link { peer_access: Some(true), ..Link::new(from, to, class, Some(lanes)) });
    }
    document.host.name = Some("node17".into());
    document.host.started = Some("2026-01-02T03:04:05Z".into());
    document.coverage = Coverage::Saved(format!("{gpus} of {gpus} GPUs"));
    concluded(Document { complete: true, ..document }, "every link carries data intact")
}

fn concluded(mut document: Document, summary: &str) -> Document {
    verdict::conclude(&mut document);
    Document { summary: Summary::Saved(summary.into()), ..document }
}

/// 201 samples, skewed as times are, with a median of `p50`.
pub fn samples(p50: f64) -> Samples {
    (1..=201).map(|rank| p50 * (1.0 + 0.03 * (f64::from(rank) / f64::from(202 - rank)).ln())).collect()
}

pub fn row(test: Test, devices: Vec<Endpoint>, size: u64, settings: Settings, p50: f64) -> Row {
    let route = if devices[0] == devices[1] { Route::Local } else { Route::Peer };
    Row::timed(key(test, &devices, Some(route), Some(size), settings), &samples(p50), 1)
}

pub fn latency(devices: Vec<Endpoint>, p50: f64) -> Row {
    row(Test::Latency, devices, 8, Settings { order: Some(Order::Relaxed), ..Settings::default() }, p50)
}

pub fn bandwidth(devices: Vec<Endpoint>, pattern: Pattern, gb_per_s: f64) -> Row {
    let engine = Some(Engine::Copy);
    let access = Some(Access::Write);
    let settings = Settings { engine, access, pattern: Some(pattern), ..Settings::default() };
    row(Test::Bandwidth, devices, 64 * MIB, settings, (64 * MIB) as f64 / gb_per_s)
}

pub fn checks(devices: Vec<Endpoint>) -> [Row; 6] {
    use Mechanism::*;
    [Ipc, CopyEngine, KernelRead, KernelWrite, Ordering, HostRoute].map(|mechanism| passed_check(&devices, mechanism))
}

/// From 1 KiB to 1 GiB in steps of four: 5 µs plus the time at 200 GB/s, all times `slowness`.
pub fn sweep(gpus: usize, algo: Algo, slowness: f64) -> Vec<Row> {
    let dtype = Some(Dtype::F32);
    let reduce = Some(Reduce::Sum);
    let settings = Settings { algo: Some(algo), dtype, reduce, launch: Some(Launch::Graph), ..Settings::default() };
    let step = |size: u64| {
        let ns = slowness * (5000.0 + size as f64 / 200.0);
        let mut row = row(Test::Collective(Op::Allreduce), (0..gpus).map(gpu).collect(), size, settings.clone(), ns);
        let ours = if size < MIB { "packet" } else { "direct" };
        row.details.algorithm = Some(if algo == Algo::Ccl { "NCCL 2.28.3" } else { ours }.into());
        row.details.enqueue_ns = Some(900.0);
        row.details.slowest_rank = Some(1);
        row.details.slowest_lag_ns = Some(120.0);
        row.edited(|row| row.time_ns.as_mut().unwrap().batch = Some(20))
    };
    (0..=10).map(|power| step(KIB << (2 * power))).collect()
}

/// What a run with no arguments holds.
pub fn quick(gpus: usize) -> Document {
    let document = machine(gpus);
    let mut results: Vec<Row> = pairs(gpus).flat_map(checks).collect();
    for ends in pairs(gpus) {
        let near = document.link(&ends[0], &ends[1]).unwrap().class.is_fabric();
        results.push(latency(ends.clone(), if near { 700.0 } else { 1500.0 }));
        results.push(bandwidth(ends.clone(), Pattern::Pairs, if near { 370.0 } else { 40.0 }));
        results.push(bandwidth(ends, Pattern::AllToAll, if near { 120.0 } else { 9.0 }));
    }
    let total =
        results.iter().filter(|row| row.key.spec.pattern() == Some(Pattern::AllToAll)).filter_map(Row::gb_per_s);
    let sum = bandwidth((0..gpus).map(gpu).collect(), Pattern::AllToAll, total.sum());
    results.push(sum.edited(|row| row.settings.summed = Some(true)));
    results.extend(sweep(gpus, Algo::Auto, 1.0).into_iter().step_by(2));
    with_results(gpus, results)
}

/// Eight GPUs, of which `cuda:3` corrupts what it writes and `cuda:0 → cuda:1` is slow.
pub fn faulty() -> Document {
    let mut document = quick(8);
    for row in &mut document.results {
        let writes = row.key.spec.mechanism() == Some(Mechanism::KernelWrite) || row.test() == Test::Latency;
        if writes && row.key.parties[0] == gpu(3) {
            *row = row.without_figures(Status::Corrupt, "4 wrong words");
        }
        if row.key.spec.pattern() == Some(Pattern::Pairs) && *row.key.parties == [gpu(0), gpu(1)] {
            *row = bandwidth(row.key.parties.to_vec(), Pattern::Pairs, 250.0);
        }
    }
    speed::update_findings(&mut document);
    concluded(document, "cuda:3 corrupts data")
}

/// `HOSTILE` wherever a file or a device can put text.
pub fn hostile() -> Document {
    let mut document = quick(3);
    let text = || Some(HOSTILE.to_string());
    document.host.name = text();
    document.source.version = text();
    document.coverage = Coverage::Saved(HOSTILE.into());
    document.devices[0].name = HOSTILE.into();
    document.findings.push(Finding {
        saved: Some(Wording { message: HOSTILE.into(), advice: text() }),
        ..Finding::new(Severity::Note, Facts::Unparsed { kind: HOSTILE.into(), facts: None })
    });
    document.results[0] = document.results[0].without_figures(Status::Failed, HOSTILE);
    for mut row in sweep(3, Algo::Plan, 2.0) {
        row.details.algorithm = text();
        document.results.push(row.edited(|row| row.settings.plan = text()));
    }
    let document = concluded(document, HOSTILE);
    let renamed =
        serde_json::to_string(&document).unwrap().replace("\"cuda:2\"", &serde_json::to_string(HOSTILE).unwrap());
    serde_json::from_str(&renamed).unwrap()
}

pub fn with_results(gpus: usize, results: impl IntoIterator<Item = Row>) -> Document {
    concluded(Document { results: results.into_iter().collect(), ..machine(gpus) }, "every link carries data intact")
}

/// `faulty` after `quick`, with a new driver and without the library's sweep.
pub fn compared() -> Comparison {
    let with_driver = |mut document: Document, version: &str| {
        document.host.drivers.insert("cuda".into(), version.into());
        document
    };
    let mut before = with_driver(quick(8), "570.86");
    before.results.extend(sweep(2, Algo::Ccl, 2.0));
    compare(("old.json", &before), ("new.json", &with_driver(faulty(), "580.17")), 0.1)
}

/// GPUs that are all joined alike, by links of `gb_per_s`. Times are those of `quick` at 370 GB/s, and scale with it.
pub fn uniform(gpus: usize, gb_per_s: f64) -> Document {
    let slowness = 370.0 / gb_per_s;
    let mut results = sweep(gpus, Algo::Auto, slowness);
    for ends in pairs(gpus) {
        results.push(latency(ends.clone(), 700.0 * slowness));
        results.push(bandwidth(ends, Pattern::Pairs, gb_per_s));
    }
    let sum = bandwidth((0..gpus).map(gpu).collect(), Pattern::AllToAll, 0.8 * gb_per_s * gpus as f64);
    results.push(sum.edited(|row| row.settings.summed = Some(true)));
    for index in 0..gpus {
        results.push(bandwidth(vec!["host".into(), gpu(index)], Pattern::Host, 55.0));
        results.push(bandwidth(vec![gpu(index), "host".into()], Pattern::Host, 52.0));
    }
    let mut document = with_results(gpus, results);
    document.links.iter_mut().for_each(|link| (link.class, link.lanes) = (LinkClass::Nvlink, Some(18)));
    document
}

/// Eight GPUs on NVSwitch, two to a PCIe switch and four to a socket.
pub fn hgx() -> Document {
    let mut document = uniform(8, 370.0);
    for (index, gpu) in document.devices.iter_mut().enumerate() {
        gpu.socket = gpu.numa_node;
        gpu.pcie_switches = Some(vec![format!("0000:{:02x}:00.0", 1 + index / 2)]);
        gpu.nvswitch_links = Some(18);
    }
    document
}

/// The same figures from MI300X on xGMI, with the kind of memory that its backend chooses.
pub fn as_amd(mut document: Document) -> Document {
    document.results.iter_mut().for_each(|row| row.key.flag_memory = Some(FlagMemory::Uncached));
    document.links.iter_mut().for_each(|link| (link.class, link.lanes) = (LinkClass::Xgmi, Some(1)));
    let text = serde_json::to_string(&document).unwrap().replace("cuda:", "hip:").replace("sm_90", "gfx942");
    serde_json::from_str(&text.replace("NVIDIA H100 80GB HBM3", "AMD Instinct MI300X")).unwrap()
}

/// In seconds since 1970.
pub const LOG_START: u64 = 1_767_225_600;

/// A minute each. The link loses 1 GB/s an interval for the first twelve, dips to 100 in the fifth, and is corrupt one
/// way in the seventh. It has two CRC errors in each.
pub fn interval_log(intervals: u64) -> String {
    let time = |minutes: u64| {
        humantime::format_rfc3339(std::time::UNIX_EPOCH + std::time::Duration::from_secs(LOG_START + 60 * minutes))
    };
    let record = |number: u64| {
        let rate = if number == 5 { 100.0 } else { 370.0 - number.min(12) as f64 };
        let mut rows: Vec<_> = pairs(2).map(|ends| bandwidth(ends, Pattern::Pairs, rate)).collect();
        if number == 7 {
            rows[1] = rows[1].without_figures(Status::Corrupt, "4 wrong words");
        }
        let [started, ended] = [number - 1, number].map(|minutes| time(minutes).to_string());
        let period = Period { started, ended, passes: 1, errors: (number == 7).into(), ..Period::default() };
        let mut health = Health { temperature_c: Some(60), seconds: 60.0, ..Health::unread(gpu(0), []) };
        health.counters.insert(Counter::NvlinkCrc, Some(Count { total: 1000 + 2 * number, rise: 2, by_link: vec![] }));
        let interval = Some(Interval { number, last: number == intervals, period });
        serde_json::to_string(&Document { interval, health: vec![health], ..with_results(2, rows) }).unwrap() + "\n"
    };
    (1..=intervals).map(record).collect()
}
