//! A stream as a pinned thread that works through a queue.

use super::{p2pbench_args_bytes, p2pbench_run_block};
use crate::backend::{Address, Grid, KernelId, Moment, Stream, Timer};
use crate::error::{Fault, Outcome};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Condvar, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

enum Work {
    Kernel { kernel: KernelId, blocks: u32, args: Vec<u64> },
    Copy { to: Address, from: Address, bytes: u64 },
    Record(Arc<OnceLock<Instant>>),
    Graph(Arc<Vec<Work>>),
}

#[derive(Default)]
struct Progress {
    finished: Mutex<u64>,
    changed: Condvar,
}

impl Work {
    fn run(&self) {
        match self {
            Self::Kernel { kernel, blocks, args } => {
                // SAFETY: `launch` checked the argument block's size; its addresses are trusted as on a GPU.
                let run = |block| unsafe { p2pbench_run_block(kernel.0, args.as_ptr(), block, *blocks) };
                thread::scope(|scope| {
                    for block in 1..*blocks {
                        scope.spawn(move || run(block));
                    }
                    run(0);
                });
            }
            // SAFETY: the addresses are trusted as on a GPU.
            Self::Copy { to, from, bytes } => unsafe {
                std::ptr::copy(*from as *const u8, *to as *mut u8, *bytes as usize);
            },
            Self::Record(time) => drop(time.set(Instant::now())),
            Self::Graph(graph) => graph.iter().for_each(Self::run),
        }
    }
}

pub struct Queue {
    sender: mpsc::Sender<Work>,
    progress: Arc<Progress>,
    queued: Cell<u64>,
    capturing: RefCell<Option<Vec<Work>>>,
    graph: RefCell<Arc<Vec<Work>>>,
}

impl Queue {
    pub fn on_core(core: u32) -> Outcome<Self> {
        let (sender, receiver) = mpsc::channel::<Work>();
        let (tell_pinned, pinned) = mpsc::channel();
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        thread::spawn(move || {
            let mut cores = CpuSet::new();
            cores.set(core as usize);
            tell_pinned.send(sched_setaffinity(None, &cores)).ok();
            let mut finished = 0;
            while let Ok(first) = receiver.recv() {
                // Waking the host only when the queue is empty keeps it off the cores that are being measured.
                for work in std::iter::once(first).chain(receiver.try_iter()) {
                    work.run();
                    finished += 1;
                }
                *shared.finished.lock().unwrap() = finished;
                shared.changed.notify_all();
            }
        });
        let pinned = pinned.recv().expect("the thread answers first");
        pinned.map_err(|error| Fault::unsupported(format!("cannot run on core {core}: {error}")))?;
        Ok(Self { sender, progress, queued: Cell::new(0), capturing: RefCell::default(), graph: RefCell::default() })
    }

    fn push(&self, work: Work) -> Outcome {
        if let Some(graph) = self.capturing.borrow_mut().as_mut() {
            graph.push(work);
            return Ok(());
        }
        self.queued.set(self.queued.get() + 1);
        self.sender.send(work).map_err(|_| Fault::failed("the core's thread has ended"))
    }
}

impl Stream for Queue {
    fn launch(&self, kernel: KernelId, grid: Grid, args: &[u8]) -> Outcome {
        // SAFETY: the id came from `p2pbench_find_kernel`.
        let expected = unsafe { p2pbench_args_bytes(kernel.0) };
        if args.len() as u64 != expected {
            return Err(Fault::failed(format!("a kernel takes {expected} bytes of arguments, not {}", args.len())));
        }
        self.push(Work::Kernel { kernel, blocks: grid.blocks, args: bytemuck::pod_collect_to_vec(args) })
    }

    fn copy(&self, to: Address, from: Address, bytes: u64) -> Outcome {
        self.push(Work::Copy { to, from, bytes })
    }

    fn record(&self, _: Timer) -> Outcome<Moment> {
        let time = Arc::new(OnceLock::new());
        self.push(Work::Record(time.clone())).map(|()| Moment::HostClock(time))
    }

    fn elapsed_ns(&self, from: &Moment, to: &Moment) -> Outcome<f64> {
        let (Moment::HostClock(from), Moment::HostClock(to)) = (from, to) else {
            unreachable!("moments of another device");
        };
        let (from, to) = from.get().zip(to.get()).ok_or(Fault::failed("a timer was not reached"))?;
        Ok(to.duration_since(*from).as_nanos() as f64)
    }

    fn capture(&self, queue: &mut dyn FnMut() -> Outcome) -> Outcome {
        self.capturing.replace(Some(Vec::new()));
        let queued = queue();
        self.graph.replace(Arc::new(self.capturing.take().unwrap_or_default()));
        queued
    }

    fn replay(&self) -> Outcome {
        self.push(Work::Graph(self.graph.borrow().clone()))
    }

    fn forget_graph(&self) {
        self.graph.take();
    }

    fn finishes_within(&self, timeout: Duration) -> Outcome<bool> {
        let finished = self.progress.finished.lock().unwrap();
        let busy = |finished: &mut u64| *finished < self.queued.get();
        let (mut finished, _) = self.progress.changed.wait_timeout_while(finished, timeout, busy).unwrap();
        Ok(!busy(&mut finished))
    }

    fn handle(&self) -> usize {
        0
    }
}
