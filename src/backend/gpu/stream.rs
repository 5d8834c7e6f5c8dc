//! A stream of a vendor's runtime, with its events and its graph.

use super::api::{self, Handle};
use super::{Runtime, errors};
use crate::backend::library::{ask, call};
use crate::backend::{Address, Grid, KernelId, Moment, Stream, Timer};
use crate::error::{Fault, Outcome};
use crate::poll::poll;
use std::cell::{Cell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::ptr::null_mut;
use std::time::Duration;

pub struct GpuStream {
    runtime: &'static dyn Runtime,
    stream: Handle,
    has_dependent_launch: bool,
    events: RefCell<HashMap<usize, Handle>>,
    graph: Cell<Option<Handle>>,
}

impl GpuStream {
    pub fn new(runtime: &'static dyn Runtime, has_dependent_launch: bool) -> Outcome<Self> {
        let api = runtime.api();
        let stream = ask!(api, api.create_stream, api::STREAM_NON_BLOCKING)?;
        Ok(Self { runtime, stream, has_dependent_launch, events: RefCell::default(), graph: Cell::default() })
    }

    fn event(&self, timer: Timer) -> Outcome<Handle> {
        let api = self.runtime.api();
        Ok(match self.events.borrow_mut().entry(timer.0) {
            Entry::Occupied(event) => *event.get(),
            Entry::Vacant(place) => *place.insert(ask!(api, api.create_event, 0)?),
        })
    }
}

impl Stream for GpuStream {
    fn launch(&self, kernel: KernelId, grid: Grid, args: &[u8]) -> Outcome {
        let api = self.runtime.api();
        let size = args.len();
        // With the block's size given, CUDA can compare it with the kernel's. HIP reads as much as the kernel takes.
        let mut extra = [
            api::LAUNCH_PARAM_BUFFER_POINTER,
            args.as_ptr() as usize,
            api::LAUNCH_PARAM_BUFFER_SIZE,
            &raw const size as usize,
            self.runtime.launch_param_end(),
        ];
        if grid.dependent_launch
            && self.has_dependent_launch
            && let Some(launched) = self.runtime.launch_dependent(kernel.0, grid, self.stream, extra.as_mut_ptr())
        {
            return launched;
        }
        let Grid { blocks, threads, .. } = grid;
        call!(api, api.launch, kernel.0, blocks, 1, 1, threads, 1, 1, 0, self.stream, null_mut(), extra.as_mut_ptr())
    }

    fn copy(&self, to: Address, from: Address, bytes: u64) -> Outcome {
        self.runtime.copy(to, from, bytes, self.stream)
    }

    fn record(&self, timer: Timer) -> Outcome<Moment> {
        let api = self.runtime.api();
        let event = self.event(timer)?;
        call!(api, api.record_event, event, self.stream).map(|()| Moment::Event(event))
    }

    fn elapsed_ns(&self, from: &Moment, to: &Moment) -> Outcome<f64> {
        let (api, &Moment::Event(from), &Moment::Event(to)) = (self.runtime.api(), from, to) else {
            unreachable!("moments of another device");
        };
        ask!(api, api.elapsed_ms, from, to).map(|ms: f32| f64::from(ms) * 1e6)
    }

    fn capture(&self, queue: &mut dyn FnMut() -> Outcome) -> Outcome {
        self.forget_graph();
        let api = self.runtime.api();
        let mut graph = 0;
        call!(api, api.begin_capture, self.stream, api::CAPTURE_THREAD_LOCAL)?;
        let queued = queue();
        let ended = call!(api, api.end_capture, self.stream, &raw mut graph);
        let instance = queued.and(ended).and_then(|()| ask!(api, api.instantiate, graph, 0));
        if graph != 0 {
            call!(api, api.destroy_graph, graph)?;
        }
        let instance = instance?;
        self.graph.set(Some(instance));
        // Otherwise the first replay would allocate, which can wait for a peer's spinning kernel.
        call!(api, api.upload, instance, self.stream)
    }

    fn replay(&self) -> Outcome {
        let api = self.runtime.api();
        let graph = self.graph.get().ok_or(Fault::failed("no graph was captured"))?;
        call!(api, api.replay, graph, self.stream)
    }

    fn forget_graph(&self) {
        let api = self.runtime.api();
        if let Some(graph) = self.graph.take() {
            call!(api, api.destroy_instance, graph).ok();
        }
    }

    fn finishes_within(&self, timeout: Duration) -> Outcome<bool> {
        let api = self.runtime.api();
        // SAFETY: the stream is alive.
        let finished = poll(timeout, || match unsafe { (api.query_stream.pointer)(self.stream) } {
            errors::NOT_READY => Ok(None),
            code => api.check(api.query_stream.name, code).map(Some),
        });
        Ok(finished?.is_some())
    }

    fn handle(&self) -> usize {
        self.stream
    }
}

impl Drop for GpuStream {
    fn drop(&mut self) {
        let api = self.runtime.api();
        self.forget_graph();
        for event in self.events.take().into_values() {
            call!(api, api.destroy_event, event).ok();
        }
        call!(api, api.destroy_stream, self.stream).ok();
    }
}
