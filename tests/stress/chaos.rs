//! A signal for one process of a run at a random moment, and what must hold whenever it comes.

use crate::common::{Ended, Running, TestEnv, await_gone, eventually, free_address, send};
use crate::processes::{MARK, Role, held_in_shared_memory, marked, variable};
use crate::standin::{Effect, Fault, Gpu, Machine, Nodes};
use crate::{SWEEP, names_in, notation};
use p2pbench::model::wire::Document;
use p2pbench::model::{Status, Verdict};
use rustix::process::Signal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

const OUTPUTS: [&str; 2] = ["saved.html", "saved.json"];
/// Most of a run with a stopped process is waiting.
const AT_ONCE: usize = 3;

const PLAN: &str = "plan.json";
/// Each rank's proxy thread copies its input to the other rank.
const PORT_EXCHANGE: &str = "port signal P.1; port wait P.1; port pws i0 > Po0; port wait P";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Alone,
    Pair,
    Joined(usize),
    OverTcp(usize),
    /// One Slurm task for each GPU, on this many nodes.
    OnNodes(usize),
}

#[derive(Debug)]
struct Scenario {
    args: &'static str,
    start: Start,
    gpus: usize,
    /// What an undisturbed run reports.
    control: OnceLock<Document>,
    /// How long the latest such run took.
    takes: Mutex<Duration>,
}

fn scenarios() -> Vec<Scenario> {
    let scenario =
        |(args, start, gpus)| Scenario { args, start, gpus, control: OnceLock::new(), takes: Mutex::default() };
    let all = [
        ("latency --samples 200", Start::Alone, 0),
        ("ping --samples 20 --window 2", Start::Pair, 0),
        (SWEEP, Start::Joined(3), 0),
        ("check", Start::Alone, 2),
        ("sweep --ranks 3 --algo packet,staged --sizes 1K,64K --samples 3 --batch 2", Start::Alone, 0),
        ("bandwidth --sizes 64K --samples 2", Start::Alone, 2),
        ("ping --samples 3 --window 2", Start::Pair, 2),
        ("sweep --algo direct,ccl --sizes 1K --samples 2 --batch 2", Start::Joined(2), 2),
        (SWEEP, Start::OverTcp(3), 0),
        ("sweep --algo direct,ccl --sizes 1K --samples 2 --batch 2", Start::OverTcp(2), 2),
        ("sweep --plan plan.json --sizes 1K,64K --samples 5 --batch 4", Start::Alone, 2),
        ("sweep --plan plan.json --sizes 1K,64K --samples 5 --batch 4", Start::OverTcp(2), 0),
        ("sweep --algo direct --sharing vmm --sizes 1K --samples 2 --batch 2", Start::Alone, 3),
        ("ping --sharing vmm --samples 3 --window 2", Start::Pair, 2),
        ("bandwidth --sharing vmm --sizes 64K --samples 2", Start::OverTcp(2), 2),
        (SWEEP, Start::OnNodes(2), 4),
        ("cluster --size 4K --samples 1", Start::OnNodes(4), 4),
        ("cluster --size 4K --samples 1", Start::OnNodes(3), 6),
    ];
    all.map(scenario).into()
}

/// Stand-in GPUs on which the shortest steps last long enough to be hit.
fn slow_machine(gpus: usize) -> Machine {
    let slow = |call| Fault::call(call, Effect::Latency(Duration::from_millis(40)));
    // A port plan needs a multiprocessor for the proxy's copies.
    let gpu = Gpu { multiprocessors: 4, ..Gpu::nvidia() };
    // While GPU 1 exports its memory, the other ranks wait with their Unix sockets open.
    Machine::of(vec![gpu; gpus]).with(slow("cuInit")).with(slow("cuMemExportToShareableHandle").on(1))
}

enum Site {
    Host { env: TestEnv, address: SocketAddr, _machine: Option<Machine> },
    Cluster(Nodes),
}

/// Where a scenario is run, any number of times.
struct Setup<'a> {
    scenario: &'a Scenario,
    site: Site,
}

impl<'a> Setup<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let prepare = |env: TestEnv| {
            env.write(PLAN, notation::pair("sendrecv", [1, 1, 0], &[PORT_EXCHANGE]).to_string());
            let run = env.session();
            env.with(MARK, run)
        };
        let site = if let Start::OnNodes(count) = scenario.start {
            let mut nodes = Nodes::new(slow_machine(scenario.gpus), count, scenario.gpus / count);
            nodes.env = prepare(nodes.env);
            Site::Cluster(nodes)
        } else {
            let machine = (scenario.gpus > 0).then(|| slow_machine(scenario.gpus));
            let env = prepare(machine.as_ref().map_or_else(TestEnv::default, Machine::env));
            Site::Host { env, address: free_address(), _machine: machine }
        };
        Self { scenario, site }
    }

    fn env(&self) -> &TestEnv {
        match &self.site {
            Site::Host { env, .. } | Site::Cluster(Nodes { env, .. }) => env,
        }
    }

    /// The first is the one that saves the result.
    fn start(&self, timeout: &str, wait: &str) -> Vec<Running> {
        let common = format!("--timeout {timeout} --format json");
        let args = format!("{} {common} --output {}", self.scenario.args, OUTPUTS.join(" --output "));
        let (env, address) = match &self.site {
            Site::Host { env, address, .. } => (env, address),
            Site::Cluster(nodes) => return nodes.start(&format!("{args} --wait {wait}")),
        };
        let session = format!("--session {} --wait {wait}", env.session());
        let joined = |ranks, place: &str| {
            let args = format!("{args} --join {place} --wait {wait}");
            (0..ranks).map(|rank| Running::start(&mut env.task(&args, rank, ranks))).collect()
        };
        match self.scenario.start {
            Start::Alone => vec![env.start(&args)],
            Start::Pair => [args, format!("pong {common}")].map(|side| env.start(&format!("{side} {session}"))).into(),
            Start::Joined(ranks) => joined(ranks, "job"),
            Start::OverTcp(ranks) => joined(ranks, &address.to_string()),
            Start::OnNodes(_) => unreachable!("its site is a cluster"),
        }
    }

    fn run_undisturbed(&self) -> Document {
        let began = Instant::now();
        let ended: Vec<_> = self.start("10s", "60s").into_iter().map(|run| run.finish().expect(0)).collect();
        *self.scenario.takes.lock().unwrap() = began.elapsed();
        ended[0].document()
    }

    fn processes(&self) -> Vec<(u32, Role)> {
        marked(&self.env().session())
    }
}

/// What a signal reached.
struct Hit {
    /// Empty if the run was over first.
    victims: Vec<u32>,
    /// The victims' nodes, in a cluster.
    nodes: Vec<String>,
    /// What the run held in /dev/shm.
    held: Vec<PathBuf>,
}

#[derive(Debug)]
struct Disturbance {
    role: Role,
    signal: Signal,
    /// As a terminal sends it: to every process of the run.
    to_all: bool,
    moment: Duration,
    choice: usize,
}

impl Disturbance {
    fn draw(seed: u64, run_takes: Duration) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let role =
            random.choice([Role::Supervisor, Role::Supervisor, Role::Worker, Role::Worker, Role::Probe]).unwrap();
        let signals = [Signal::KILL, Signal::KILL, Signal::STOP, Signal::STOP, Signal::INT, Signal::TERM];
        let signal = random.choice(signals).unwrap();
        let to_all = role == Role::Supervisor && random.u8(..3) == 0;
        let moment = if role == Role::Probe { Duration::from_millis(10) } else { run_takes }.mul_f64(random.f64());
        Self { role, signal, to_all, moment, choice: random.usize(..) }
    }

    fn send_signal(&self, setup: &Setup, runs: &[Running]) -> Hit {
        thread::sleep(self.moment);
        let started = |pid| runs.iter().any(|run| run.pid() == pid);
        let (all, fitting) = eventually("a process to hit, or the end", || {
            let all = setup.processes();
            // Between fork and exec a child looks like its parent.
            let fits = |&&(pid, role): &&(u32, Role)| role == self.role && (role != Role::Supervisor || started(pid));
            let fitting: Vec<_> = all.iter().filter(fits).map(|&(pid, _)| pid).collect();
            (all.is_empty() || !fitting.is_empty()).then_some((all, fitting))
        });
        let held = runs.iter().flat_map(|run| held_in_shared_memory(run.pid())).collect();
        let victims = match fitting.len() {
            count if count > 0 && !self.to_all => vec![fitting[self.choice % count]],
            _ => all.into_iter().map(|(pid, _)| pid).collect(),
        };
        let nodes = victims.iter().filter_map(|&pid| variable(pid, "SLURMD_NODENAME")).collect();
        victims.iter().for_each(|&pid| send(pid, self.signal));
        Hit { victims, nodes, held }
    }

    /// A stopped supervisor goes on only after the others have given it up. A stopped child never does.
    fn await_end(&self, runs: Vec<Running>, victims: &[u32]) -> Vec<Ended> {
        if self.signal == Signal::STOP && self.role == Role::Supervisor {
            await_gone(&runs.iter().map(Running::pid).filter(|pid| !victims.contains(pid)).collect::<Vec<_>>());
            thread::sleep(self.moment);
            victims.iter().for_each(|&pid| send(pid, Signal::CONT));
        }
        let finish = |run: Running| {
            let was_hit = victims.contains(&run.pid());
            let ended = run.finish();
            let is_fitting = match ended.code {
                Some(0 | 1 | 3) => true,
                Some(code) => was_hit && code == 128 + self.signal.as_raw(),
                None => was_hit && self.signal != Signal::STOP,
            };
            assert!(is_fitting && !ended.stderr.contains("panicked"), "{ended:#?}");
            ended
        };
        runs.into_iter().map(finish).collect()
    }
}

/// Only a result with all that the control has may pass.
fn assert_no_false_result(document: &Document, control: &Document) {
    let outline = |document: &Document| {
        let rows = document.results.iter();
        rows.map(|row| (row.test, row.devices.clone(), row.route, row.status, row.verified)).collect::<Vec<_>>()
    };
    let is_whole = document.complete && outline(document) == outline(control);
    assert!(is_whole || document.verdict != Verdict::Pass, "a false pass: {document:#?}");
    assert!(document.results.iter().all(|row| row.status != Status::Corrupt), "a link is blamed: {document:#?}");
}

fn assert_results_are_whole(env: &TestEnv, reporter: &Ended, control: &Document) {
    let saved = env.saved("saved.json");
    saved.iter().for_each(|saved| assert_no_false_result(saved, control));
    if let Ok(page) = std::fs::read_to_string(env.path("saved.html")) {
        assert!(page.trim_end().ends_with("</html>"), "half a page");
    }
    if reporter.code == Some(0) {
        assert_eq!(saved.as_ref().map(|saved| saved.verdict), Some(Verdict::Pass));
    }
    if reporter.code.is_some() && (reporter.code == Some(0) || !reporter.stdout.is_empty()) {
        assert_eq!(saved, Some(reporter.document()));
    }
}

fn assert_excludes_only(document: &Document, hit_nodes: &[String]) {
    let exclude = document.cluster.as_ref().map_or("", |cluster| &cluster.exclude);
    // With several victims, every node was hit.
    if let [hit] = hit_nodes {
        assert!(exclude.is_empty() || exclude == hit, "only {hit} was hit: {document:#?}");
    }
}

fn disturb(scenario: &Scenario, seed: u64) {
    let control = scenario.control.get_or_init(|| Setup::new(scenario).run_undisturbed());
    let setup = Setup::new(scenario);
    let disturbance = Disturbance::draw(seed, *scenario.takes.lock().unwrap());
    // A short timeout can expire on a busy machine, and then a healthy node is rightly blamed.
    let checks_blame = control.cluster.is_some() && disturbance.signal != Signal::STOP;
    let runs = if checks_blame { setup.start("10s", "10s") } else { setup.start("500ms", "2s") };
    let Hit { victims, nodes, held } = disturbance.send_signal(&setup, &runs);
    let sent = Instant::now();
    let ended = disturbance.await_end(runs, &victims);
    let codes: Vec<_> = ended.iter().map(|run| run.code).collect();
    let left = held.iter().any(|path| path.exists());
    let hit = victims.len();
    let took = sent.elapsed();
    println!(
        "seed {seed}: {:?}, {disturbance:?}: hit {hit}, {codes:?} after {took:.1?}, left files {left}",
        scenario.args
    );

    eventually("no orphan is left", || setup.processes().is_empty().then_some(()));
    assert_results_are_whole(setup.env(), &ended[0], control);
    if checks_blame {
        setup.env().saved("saved.json").inspect(|saved| assert_excludes_only(saved, &nodes));
    }
    if disturbance.role == Role::Worker {
        assert!(codes.iter().all(|code| *code == codes[0]), "the processes of one run disagree: {ended:#?}");
    }

    assert_no_false_result(&setup.run_undisturbed(), control);
    // Another test's run may be the one that is removing them.
    eventually("/dev/shm is cleared", || held.iter().all(|path| !path.exists()).then_some(()));
    std::fs::remove_dir(setup.env().path("job")).ok();
    std::fs::remove_file(setup.env().path(PLAN)).unwrap();
    assert_eq!(names_in(setup.env().path("")), OUTPUTS);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn a_signal_at_any_moment_leaves_no_hang_false_pass_orphan_or_file() {
    let scenarios = &scenarios();
    let first = setting("P2PBENCH_CHAOS_SEED", 0);
    let seeds = Mutex::new(first..first + setting("P2PBENCH_CHAOS_RUNS", scenarios.len() as u64));
    let next = || seeds.lock().unwrap().next();
    let failed = |&seed: &u64| {
        let run = move || disturb(&scenarios[seed as usize % scenarios.len()], seed);
        thread::scope(|scope| {
            thread::Builder::new().name(format!("seed {seed}")).spawn_scoped(scope, run).unwrap().join().is_err()
        })
    };
    let failures: Vec<u64> = thread::scope(|scope| {
        let lanes = [(); AT_ONCE].map(|()| scope.spawn(|| std::iter::from_fn(next).filter(failed).collect::<Vec<_>>()));
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "these values of P2PBENCH_CHAOS_SEED failed: {failures:?}");
}
