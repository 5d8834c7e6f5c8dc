//! The CPU time that rank 0 spends on planning and judging a large job: `cargo bench --bench cluster [NODES]`.
//!
//! The nodes have eight GPUs each, and their figures are made up. The other ranks wait during each of these steps.

use itertools::{Itertools, iproduct};
use p2pbench::judge::allowances::Allowances;
use p2pbench::judge::health;
use p2pbench::machine::Machine;
use p2pbench::model::*;
use p2pbench::profile::{Overrides, Profile, ProfileText, plan_steps};
use p2pbench::render::{Format, Screen, render};
use p2pbench::run::cluster::{Coordinator, Next, Settings};
use p2pbench::run::joined::{self, Member, PackedJob, Placement};
use p2pbench::run::{Job, Workload};
use p2pbench::select::{DeviceOptions, Selection, default_devices};
use p2pbench::units::MIB;
use std::time::Duration;

const DEFAULT_NODES: usize = 1024;
const GPUS_PER_NODE: usize = 8;

fn cpu_time() -> Duration {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").expect("Linux has it");
    Duration::from_nanos(statistics.split(' ').next().and_then(|ns| ns.parse().ok()).expect("it begins with the time"))
}

fn timed<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let before = cpu_time();
    let result = work();
    println!("{:8.2} s  {step}", (cpu_time() - before).as_secs_f64());
    result
}

/// Eight GPUs on an NVSwitch, each with a NIC.
fn node(number: usize) -> Machine {
    let mut machine = Machine { cores: (0..224).collect(), ..Machine::default() };
    for index in 0..GPUS_PER_NODE as u32 {
        let mut gpu = default_devices(&Machine { cores: vec![0], ..Machine::default() }, 1).remove(0);
        gpu.id = DeviceId { vendor: Vendor::Cuda, index };
        gpu.abilities.processes_overlap = false;
        gpu.record = Device {
            name: "NVIDIA H100 80GB HBM3".into(),
            pci: Some(format!("0000:{:02x}:00.0", 16 + index)),
            uuid: Some(format!("GPU-{number:08x}-0000-0000-0000-{index:012x}")),
            nic: Some(NearestNic { name: format!("mlx5_{index}"), port: 1, path: LinkClass::PcieSwitch }),
            ..Device::new(gpu.id.into())
        };
        machine.gpus.push(gpu);
    }
    let pairs = iproduct!(&machine.gpus, &machine.gpus).filter(|(from, to)| from.id != to.id);
    let links = pairs.map(|(from, to)| Link::new(from.id.into(), to.id.into(), LinkClass::Nvlink, Some(18)));
    Machine { links: links.collect(), ..machine }
}

/// What each rank sends to rank 0.
fn messages(nodes: usize) -> Vec<Vec<u8>> {
    let of_node = |machine: Machine| {
        let member = move |gpu: usize| Member { device: machine.gpus[gpu].clone(), machine: machine.clone() };
        (0..GPUS_PER_NODE).map(member)
    };
    (0..nodes).map(node).flat_map(of_node).map(|member| serde_json::to_vec(&member).unwrap()).collect()
}

fn placement(ranks: usize) -> Placement {
    let hosts = (0..ranks).map(|rank| format!("node{:04}", rank / GPUS_PER_NODE)).collect_vec();
    Placement { nodes: (0..ranks).map(|rank| rank - rank % GPUS_PER_NODE).collect(), node_names: hosts.clone(), hosts }
}

fn made_up_row(key: CaseKey, bus_gb_per_s: f64) -> Row {
    let rate = Some(bus_gb_per_s);
    Row::new(key, Ok(Figures { verified: true, gb_per_s: rate, bus_gb_per_s: rate, ..Figures::default() }))
}

fn write_out(command: &str, document: &Document) {
    for (format, name) in [(Format::Table, "a table"), (Format::Json, "JSON"), (Format::Html, "HTML")] {
        timed(&format!("{command}: write {name}"), || render(document, format, &Screen::plain()));
    }
}

fn sweep(members: &[Member], placement: &Placement) {
    let text = ProfileText { name: "sweep".into(), text: "[[sweep]]".into(), file: None };
    let Profile { options, steps, .. } = Profile::<DeviceOptions>::parse(&text, &Overrides::default()).unwrap();
    let make_job = |selection: &Selection| {
        let (cases, findings) = plan_steps(&steps, selection, &options, false)?;
        Ok(Job::new(selection, Workload { cases, findings }, &Allowances::default()))
    };
    let packed = timed("sweep: plan", || joined::plan(members, placement, &options, make_job).unwrap());
    let message = timed("sweep: encode the job", || serde_json::to_vec(&packed).unwrap());
    let job = timed("sweep: decode the job", || serde_json::from_slice::<PackedJob>(&message).unwrap().unpack());

    let mut document = Document { complete: true, ..job.document.clone() };
    document.results = job.cases.iter().flat_map(|case| case.keys()).map(|key| made_up_row(key, 360.0)).collect();
    document.health = document.devices.iter().map(|gpu| Health::unread(gpu.id.clone(), [])).collect();
    timed("sweep: judge the counters", || health::add_findings(&mut document));
    timed("sweep: judge the results", || job.judge(&mut document));
    write_out("sweep", &document);
}

/// Node 1 is slow, so that there are second tries.
fn cluster(command: &str, members: &[Result<Member, p2pbench::error::Error>], placement: &Placement, all_pairs: bool) {
    let allowances = Allowances::default();
    let timeout = Duration::MAX;
    let settings = Settings { size: 512 * MIB, samples: None, tolerance: 0.2, all_pairs, allowances, timeout };
    let new = || Coordinator::new(members, placement, Vec::new(), &settings).unwrap();
    let mut coordinator = timed(&format!("{command}: survey the nodes"), new);
    timed(&format!("{command}: plan and record all rounds"), || {
        while let Next::Round(trials) = coordinator.next_round() {
            coordinator.record(&trials, &Default::default(), |case| {
                let is_slow =
                    case.slots.iter().any(|slot| slot.node == GPUS_PER_NODE) && case.slots.len() != GPUS_PER_NODE;
                made_up_row(case.keys().remove(0), if is_slow { 12.0 } else { 48.0 })
            });
        }
    });
    let document = timed(&format!("{command}: judge, as before each save"), || coordinator.judge());
    assert_eq!(document.cluster.as_ref().unwrap().exclude, "node0001");
    write_out(command, document);
}

fn main() {
    let nodes = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(DEFAULT_NODES);
    let messages = messages(nodes);
    let placement = placement(messages.len());
    let decode = || messages.iter().map(|message| serde_json::from_slice(message).unwrap()).collect_vec();
    let members: Vec<Member> = timed(&format!("decode the views of {} ranks", messages.len()), decode);
    sweep(&members, &placement);
    let members = members.into_iter().map(Ok).collect_vec();
    cluster("cluster", &members, &placement, false);
    cluster("cluster --all-pairs, on a quarter of the nodes", &members[..nodes / 4 * GPUS_PER_NODE], &placement, true);
}
