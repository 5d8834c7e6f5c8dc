//! Valid plans, damaged at random. Whatever still passes validation must stay inside its buffers and must end.

use crate::harness::{on_cores, sweep};
use crate::samples;
use p2pbench::model::{Op, Packet, Status};
use p2pbench::plan::{Buffers, CounterLayout, Geometry, Memory, Plan, ProxyQueue};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use std::sync::LazyLock;

static SAMPLES: LazyLock<Vec<Value>> = LazyLock::new(|| samples::all().into_iter().map(|(_, plan)| plan).collect());

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Array(list) => list.iter().enumerate().for_each(|(i, item)| pointers(item, format!("{at}/{i}"), found)),
        Value::Object(map) => map.iter().for_each(|(key, item)| pointers(item, format!("{at}/{key}"), found)),
        _ => {}
    }
    found.push(at);
}

/// Changes one value to another of its kind.
fn mutate(plan: &mut Value, (target, choice, number): (Index, Index, u64)) {
    const NAMES: &str = "i o s nop put get copy re res rre rres ppkt cpkt upkt rppkt repkt respkt recpkt recspkt \
                         signal wait rlxsignal rlxwait sem_acquire sem_release allgather reducescatter Simple \
                         pws pwsf flush glres gstore gstorepkt port memory sendrecv";
    let mut all = Vec::new();
    pointers(plan, String::new(), &mut all);
    // Most of a rank's tables are unused, and changing those shows nothing.
    all.retain(|pointer| pointer.contains("/ops") || pointer.matches('/').count() <= 3);
    let value = plan.pointer_mut(target.get::<String>(&all)).unwrap();
    match value {
        Value::Number(_) => *value = number.into(),
        Value::Bool(flag) => *flag = !*flag,
        Value::String(text) => {
            let alike: Vec<_> = NAMES.split(' ').filter(|name| (name.len() == 1) == (text.len() == 1)).collect();
            *value = (*choice.get(&alike)).into();
        }
        Value::Array(list) if !list.is_empty() => {
            let at = choice.index(list.len());
            match number % 3 {
                0 => drop(list.remove(at)),
                1 => list.push(list[at].clone()),
                _ => list.swap(at, 0),
            }
        }
        _ => {}
    }
}

fn mutants() -> impl Strategy<Value = Value> {
    let extreme = select(vec![1 << 20, 1 << 31, u32::MAX.into(), 1 << 40, u64::MAX - 3]);
    let number = prop_oneof![6 => 0..5u64, 2 => 0..70u64, 1 => extreme];
    let changes = prop::collection::vec((any::<Index>(), any::<Index>(), number), 1..4);
    (any::<Index>(), any::<bool>(), changes).prop_map(|(sample, reuses, changes)| {
        let mut plan = sample.get(&SAMPLES).clone();
        plan["reuse_resources"] = json!(reuses);
        changes.into_iter().for_each(|change| mutate(&mut plan, change));
        plan
    })
}

// The values of `Kind` in kernels/include/plan_program.h.
const END: u64 = 0;
const SYNC_BLOCK: u64 = 1;
const BARRIER: u64 = 2;
const RAISE: u64 = 3;
const AWAIT: u64 = 4;
const REPEAT: u64 = 5;
const MOVE_VECTORS: u64 = 6;
const MOVE_WORDS: u64 = 7;
const MOVE_LL8: u64 = 8;
const MOVE_LL16: u64 = 9;
const POST: u64 = 10;

/// Reads programs as the kernel does, from their bytes alone, and checks each access against the allocations. The byte
/// offsets are those of the records in kernels/include/plan_program.h.
struct Auditor {
    /// Start and length. Their addresses are far apart, so an access that leaves one does not land in another.
    allocations: Vec<(u64, u64)>,
    scratch_half: u64,
}

fn field(code: &[u8], at: usize, bytes: usize) -> u64 {
    code[at..at + bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Auditor {
    fn touch(&self, address: u64, bytes: u64, alignment: u64) {
        let holds = |&(start, length): &(u64, u64)| start <= address && address + bytes <= start + length;
        assert!(bytes == 0 || self.allocations.iter().any(holds), "{bytes} bytes at {address:#x}");
        assert!(bytes == 0 || (address | bytes).is_multiple_of(alignment), "{bytes} bytes at {address:#x}");
    }

    fn run(&self, code: &[u8]) {
        let mut next = 16;
        let mut iteration = 0;
        let mut scratch_offset = 0;
        loop {
            let instruction = &code[next..];
            let get = |at, bytes| field(instruction, at, bytes);
            next += get(4, 4) as usize;
            match get(0, 2) {
                END => return,
                SYNC_BLOCK => {}
                BARRIER => self.touch(get(8, 8), 8, 8),
                kind @ (RAISE | AWAIT) => instruction[16..].chunks(32).take(get(8, 4) as usize).for_each(|counter| {
                    self.touch(field(counter, 0, 8), 8 * if kind == RAISE { 1 } else { field(counter, 16, 2) }, 8);
                    self.touch(field(counter, 8, 8), if field(counter, 8, 8) == 0 { 0 } else { 8 }, 8);
                }),
                REPEAT if iteration + 1 == get(8, 4) => (iteration, scratch_offset) = (0, 0),
                REPEAT => {
                    (iteration, scratch_offset) = (iteration + 1, (scratch_offset + get(16, 8)) % get(24, 8));
                    next = get(12, 4) as usize;
                }
                POST => instruction[32..].chunks(64).take(get(8, 4) as usize).for_each(|request| {
                    self.request(request, iteration, scratch_offset);
                }),
                MOVE_VECTORS => self.transfer(instruction, 16, iteration, scratch_offset),
                MOVE_WORDS | MOVE_LL8 => self.transfer(instruction, 4, iteration, scratch_offset),
                MOVE_LL16 => self.transfer(instruction, 8, iteration, scratch_offset),
                kind => panic!("no instruction without multicast has kind {kind}"),
            }
        }
    }

    /// What a launch and an iteration may add to an address in `region`.
    fn shifts(&self, region: u64, offset: u64, scratch_offset: u64) -> [u64; 2] {
        if region == 2 { [scratch_offset, scratch_offset + self.scratch_half] } else { [offset; 2] }
    }

    fn request(&self, request: &[u8], iteration: u64, scratch_offset: u64) {
        let get = |at, bytes| field(request, at, bytes);
        let step = 4 * get(24, 4);
        let bytes = get(16, 8).saturating_sub(iteration * step).min(step);
        for (address, region) in [(get(0, 8), get(28, 2)), (get(8, 8), get(30, 2))] {
            for shift in self.shifts(region, iteration * step, scratch_offset) {
                self.touch(address + shift, bytes, 4);
            }
        }
        self.touch(get(32, 8), if get(32, 8) == 0 { 0 } else { 8 }, 8);
    }

    fn transfer(&self, instruction: &[u8], alignment: u64, iteration: u64, scratch_offset: u64) {
        let get = |at, bytes| field(instruction, at, bytes);
        let offset = iteration * get(24, 8);
        let bytes = get(16, 8).saturating_sub(offset).min(get(24, 8));
        assert!(bytes <= 1 << 31);
        for operand in instruction[32..].chunks(16).take((get(8, 4) + get(12, 4)) as usize) {
            let address = field(operand, 0, 8);
            let width = 1 + field(operand, 10, 2);
            for shift in self.shifts(field(operand, 8, 2), offset, scratch_offset) {
                self.touch(address + shift, width * bytes, width * alignment);
            }
        }
    }
}

fn audit(plan: &Plan, geometry: &Geometry, size: u64) {
    let ranks = plan.rank_count();
    let layout = CounterLayout::new(plan);
    let mut allocations = Vec::new();
    let piece = size / ranks as u64;
    let mut allocate = |bytes: u64| {
        allocations.push(((allocations.len() as u64 + 1) << 57, bytes));
        allocations.last().unwrap().0
    };
    let buffers = (0..ranks as u64).map(|rank| {
        let whole = allocate(size);
        let is_split = matches!(plan.op, Op::Allgather | Op::ReduceScatter);
        let other = match (plan.in_place, is_split) {
            (true, _) => whole + if is_split { rank * piece } else { 0 },
            (false, _) => allocate(if is_split { piece } else { size }),
        };
        let (input, output) = if plan.op == Op::Allgather { (other, whole) } else { (whole, other) };
        Buffers { input, output, scratch: allocate(geometry.scratch_bytes()) }
    });
    let buffers: Vec<_> = buffers.collect();
    let shared_counters: Vec<_> = (0..ranks).map(|_| allocate(layout.shared_bytes)).collect();
    let private_counters = allocate(layout.private_bytes);
    let proxy = ProxyQueue::default();
    let memory = Memory {
        buffers: &buffers,
        shared_counters: &shared_counters,
        private_counters,
        layout: &layout,
        proxy,
        multicast: &Default::default(),
    };
    let auditor = Auditor { allocations, scratch_half: geometry.scratch_half() };
    for programs in (0..ranks).map(|rank| geometry.lower(rank, &memory)) {
        programs.code.chunks(programs.bytes_each as usize).for_each(|code| auditor.run(code));
    }
}

/// A mutant that validation refuses does not count as a case. Too many of them fail the test.
fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let max_global_rejects = 10 * cases;
    ProptestConfig {
        cases,
        max_global_rejects,
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn no_plan_makes_a_program_that_leaves_its_buffers(plan in mutants(), steps in 1..400u64) {
        let plan = Plan::parse(&plan.to_string()).map_err(|_| TestCaseError::reject("the plan is refused"))?;
        plan.summary();
        let mut audited = 0;
        for (size, packet) in [(steps, Packet::Ll16), (steps, Packet::Ll8), (steps << 22, Packet::Ll16)] {
            let size = size.saturating_mul(plan.size_step());
            if let Ok(geometry) = plan.at(size, packet) {
                audit(&plan, &geometry, size);
                audited += 1;
            }
        }
        prop_assume!(audited > 0);
    }
}

proptest! {
    #![proptest_config(config(10))]

    #[test]
    fn a_plan_that_passes_validation_ends_without_a_crash(
        plan in mutants().prop_filter("valid", |plan| Plan::parse(&plan.to_string()).is_ok())
    ) {
        let ended = on_cores(&plan).run(&sweep("--sizes 4800 --timeout 2s --format json"));
        prop_assume!(ended.code != Some(2));
        let row = &ended.document().results[0];
        prop_assume!(row.status.was_tried());
        prop_assert_ne!(row.status, Status::Failed, "{:?}", row.reason);
    }
}
