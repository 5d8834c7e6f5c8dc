//! Watching the GPUs' counters and sensors from a process of its own, since NVML can hang or crash its caller.

use super::sysfs_root;
use crate::child::{Child, Parent};
use crate::interrupt;
use crate::model::{Device, Document, Endpoint, Health};
use crate::poll::poll;
use crate::topology::{SensorLibrary, Sensors, expected_counters};
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Serialize, Deserialize)]
enum Request {
    /// Always the first.
    Start(Vec<(Device, Health)>),
    /// Copies run on these GPUs from now on.
    Loaded(Vec<Endpoint>),
    Read,
}

pub struct Monitor {
    /// `None` where there is no GPU, or the process is lost.
    process: Option<(Child, Receiver<Option<Vec<Health>>>)>,
    unread: Vec<Health>,
}

impl Monitor {
    /// Takes the first reading of those of the document's GPUs that `is_here` accepts.
    pub fn start(document: &Document, is_here: impl Fn(&Endpoint) -> bool) -> Self {
        let with_unread = |gpu: &Device| {
            let on_fabric = document.links.iter().any(|link| link.from == gpu.id && link.class.is_fabric());
            (gpu.clone(), Health::unread(gpu.id.clone(), expected_counters(gpu, on_fabric)))
        };
        let gpus: Vec<_> = document.gpus().into_iter().filter(|gpu| is_here(&gpu.id)).map(with_unread).collect();
        let (sender, readings) = mpsc::channel();
        let spawn = || Child::spawn(&["monitor"], &[], move |reading| drop(sender.send(reading))).ok();
        let process = (!gpus.is_empty()).then(spawn).flatten().map(|child| (child, readings));
        let monitor = Self { process, unread: gpus.iter().map(|(_, unread)| unread.clone()).collect() };
        monitor.send(&Request::Start(gpus));
        monitor
    }

    fn send(&self, request: &Request) {
        self.process.iter().for_each(|(child, _)| child.send(request));
    }

    /// Samples these GPUs until the next call. No others are, since that could disturb a latency.
    pub fn watch_load_on(&self, gpus: Vec<Endpoint>) {
        self.send(&Request::Loaded(gpus));
    }

    /// What was seen since the last reading.
    pub fn read(&mut self, timeout: Duration) -> Vec<Health> {
        self.send(&Request::Read);
        let receive = |(_, readings): &(Child, Receiver<_>)| {
            poll(timeout, || interrupt::check().map(|()| readings.try_recv().ok())).ok()??
        };
        self.process.as_ref().and_then(receive).unwrap_or_else(|| {
            self.process = None;
            self.unread.clone()
        })
    }
}

/// What the monitor's process does.
pub fn serve(parent: Parent) {
    let (sender, requests) = mpsc::channel();
    let messages = parent.messages();
    std::thread::spawn(move || messages.map(|request: Request| sender.send(request)).all(|sent| sent.is_ok()));
    let Ok(Request::Start(gpus)) = requests.recv() else { return };
    let library = SensorLibrary::open(gpus.iter().map(|(gpu, _)| gpu));
    let start = |(gpu, unread): &(Device, Health)| Sensors::start(&sysfs_root(), &library, gpu, unread.clone());
    let mut sensors: Vec<_> = gpus.iter().map(start).collect();
    log::debug!("took the first reading of the counters");
    let mut loaded = Vec::new();
    loop {
        match requests.recv_timeout(if loaded.is_empty() { Duration::MAX } else { SAMPLE_INTERVAL }) {
            Ok(Request::Loaded(gpus)) => loaded = gpus,
            Ok(Request::Read) => parent.send(&sensors.iter_mut().map(Sensors::take).collect::<Vec<_>>()),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Request::Start(_)) | Err(RecvTimeoutError::Disconnected) => return,
        }
        let watched = gpus.iter().zip(&mut sensors).filter(|((gpu, _), _)| loaded.contains(&gpu.id));
        watched.for_each(|(_, sensors)| sensors.sample(true));
    }
}
