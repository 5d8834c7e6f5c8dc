//! Results of made-up machines, as p2pbench would save them. The fleet benchmark uses them too.

use crate::common::invented::{gpu, key};
use p2pbench::model::wire::Settings;
use p2pbench::model::{
    Device, Document, Link, LinkClass, Op, Pattern, Route, Row, Samples, Source, Summary, Test, Verdict,
};

pub const COPY_BYTES: u64 = 64 << 20;

/// GPUs that are all joined by NVLink, with nothing measured yet.
pub fn machine(host: &str, gpus: usize) -> Document {
    let mut document = Document { complete: true, verdict: Verdict::Pass, ..Document::new(Source::this_program()) };
    document.summary = Summary::Saved(String::new());
    document.host.name = Some(host.into());
    for index in 0..gpus {
        document.devices.push(Device {
            name: "Test GPU".into(),
            pci: Some(format!("0000:{:02x}:00.0", 0x1a + 0x0b * index)),
            uuid: Some(format!("GPU-{host}-{index}")),
            ..Device::new(gpu(index))
        });
    }
    for (from, to) in pairs(gpus) {
        let [from, to] = [from, to].map(gpu);
        document.links.push(Link { peer_access: Some(true), ..Link::new(from, to, LinkClass::Nvlink, Some(18)) });
    }
    document
}

pub fn pairs(gpus: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..gpus * gpus).map(move |cell| (cell / gpus, cell % gpus)).filter(|(from, to)| from != to)
}

/// 101 samples, spread evenly over `spread` (a fraction) to either side of the median.
pub fn samples(median_ns: f64, spread: f64) -> Samples {
    (-50..=50).map(|step| median_ns * (1.0 + spread * f64::from(step) / 50.0)).collect()
}

pub fn row(test: Test, gpus: &[usize], size: u64, samples: &Samples) -> Row {
    let settings = Settings { pattern: (test == Test::Bandwidth).then_some(Pattern::Pairs), ..Settings::default() };
    let devices: Vec<_> = gpus.iter().copied().map(gpu).collect();
    Row::timed(key(test, &devices, Some(Route::Peer), Some(size), settings), samples, 1)
}

/// Every pair's bandwidth in GB/s as `rate` gives it, and an allreduce of 1 KiB in 5 µs.
pub fn measured(host: &str, gpus: usize, rate: impl Fn(usize, usize) -> f64) -> Document {
    let mut document = machine(host, gpus);
    for (from, to) in pairs(gpus) {
        let times = samples(COPY_BYTES as f64 / rate(from, to), 0.01);
        document.results.push(row(Test::Bandwidth, &[from, to], COPY_BYTES, &times));
    }
    document.results.push(row(Test::Collective(Op::Allreduce), &Vec::from_iter(0..gpus), 1024, &samples(5e3, 0.01)));
    document
}
