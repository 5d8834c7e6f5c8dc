//! `--join HOST:PORT`, and plain `--join`, on loopback.

use crate::common::{Ended, Running, TestEnv, await_gone, eventually, free_address};
use rustix::process::Signal;
use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const SWEEP: &str = "sweep --sizes 1K,64K --samples 2 --batch 2 --format json";
const ENDLESS: &str = "sweep --sizes 1K --samples 100000000 --per-rank logs";
const TOKEN: &str = "a token that is long enough";

fn task(env: &TestEnv, args: &str, address: SocketAddr, rank: usize, ranks: usize) -> Command {
    env.task(&format!("{args} --join {address}"), rank, ranks)
}

fn start<const RANKS: usize>(env: &TestEnv, args: &str, address: SocketAddr) -> [Running; RANKS] {
    std::array::from_fn(|rank| Running::start(&mut task(env, args, address, rank, RANKS)))
}

/// Rank 0 reports every rank's verified rows, and the others nothing.
fn assert_pass<const RANKS: usize>(ranks: [Running; RANKS]) -> [Ended; RANKS] {
    let ended = ranks.map(|rank| rank.finish().expect(0));
    let rows = ended[0].document().results;
    assert!(rows.len() == 2 && rows.iter().all(|row| row.verified && row.devices.len() == RANKS), "{rows:?}");
    assert!(ended[1..].iter().all(|rank| rank.stdout.is_empty()));
    ended
}

fn await_sampling(env: &TestEnv) {
    eventually("it samples", || {
        fs::read_to_string(env.path("logs/rank2.csv")).ok().filter(|log| log.contains("allreduce"))
    });
}

fn connect(address: SocketAddr) -> TcpStream {
    eventually("rank 0 listens", || TcpStream::connect(address).ok())
}

#[test]
fn jobs_follow_each_other_on_one_port_and_write_nothing() {
    let env = TestEnv::default();
    let address = free_address();
    let twice = |rank| {
        let job = task(&env, SWEEP, address, rank, 3);
        let mut shell = env.program("sh");
        shell.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Running::start(
            shell.args(["-ec", "\"$@\" >/dev/null; \"$@\"", "sh"]).arg(job.get_program()).args(job.get_args()),
        )
    };
    assert_pass([0, 1, 2].map(twice));
    assert_eq!(fs::read_dir(env.path("")).unwrap().count(), 0);
}

#[test]
fn stray_connections_are_shrugged_off_and_other_addresses_are_not_listened_on() {
    let env = TestEnv::default().with("P2PBENCH_TOKEN", TOKEN);
    let address = free_address();
    let first = Running::start(&mut task(&env, SWEEP, address, 0, 2));
    let mut strays: Vec<_> = (0..100).map(|_| connect(address)).collect();
    for nonsense in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 64], &[0; 64], b"\0\0\0\x02\0\0\0\0{}"] {
        let mut stray = connect(address);
        stray.write_all(nonsense).unwrap();
        // It ends only when rank 0 hangs up.
        stray.read_to_end(&mut Vec::new()).ok();
    }
    strays.last_mut().unwrap().write_all(b"\0\0\0\x20\0\0\0\0{\"seat\":").unwrap();
    let mut beside = free_address();
    beside.set_port(address.port());
    TcpListener::bind(beside).expect("rank 0 holds the port on its own address only");
    assert_pass([first, Running::start(&mut task(&env, SWEEP, address, 1, 2))]);
}

#[test]
fn a_rank_without_the_token_is_refused_and_the_job_waits_for_the_right_one() {
    let env = TestEnv::default();
    let address = free_address();
    let rank = |rank, token| Running::start(task(&env, SWEEP, address, rank, 2).env("P2PBENCH_TOKEN", token));
    let first = rank(0, TOKEN);
    rank(1, "another token, as long").finish().expect(2).says("another token").says("that of P2PBENCH_TOKEN");
    rank(1, "").finish().expect(2).says("rank 1 has none");
    rank(1, "short").finish().expect(2).says("fewer than 16 characters");

    let file = env.write("config/p2pbench/token", format!("{TOKEN}\n"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    rank(1, "").finish().expect(2).says("chmod 600");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    assert_pass([first, rank(1, "")]);
}

#[test]
fn the_token_is_neither_sent_nor_logged() {
    let env = TestEnv::default().with("P2PBENCH_TOKEN", TOKEN);
    let address = free_address();
    let relay = TcpListener::bind(free_address()).unwrap();
    let args = format!("{SWEEP} -vv");
    let ranks = [(0, address), (1, relay.local_addr().unwrap())]
        .map(|(rank, at)| Running::start(&mut task(&env, &args, at, rank, 2)));
    let copy = |mut from: TcpStream, mut to: TcpStream| {
        std::thread::spawn(move || {
            let mut seen = Vec::new();
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = from.read(&mut chunk) {
                seen.extend(&chunk[..count]);
                to.write_all(&chunk[..count]).ok();
            }
            to.shutdown(std::net::Shutdown::Write).ok();
            String::from_utf8_lossy(&seen).into_owned()
        })
    };
    relay.set_nonblocking(true).unwrap();
    let mut copies = Vec::new();
    // Rank 1's supervisor connects, and then its worker.
    for _ in 0..2 {
        let (client, _) = eventually("rank 1 connects", || relay.accept().ok());
        let server = connect(address);
        copies.extend([copy(client.try_clone().unwrap(), server.try_clone().unwrap()), copy(server, client)]);
    }
    let printed = assert_pass(ranks).map(|rank| rank.stdout + &rank.stderr);
    for text in copies.into_iter().map(|copy| copy.join().unwrap()).chain(printed) {
        assert!(
            !text.is_empty()
                && !text.contains(TOKEN)
                && !text.contains(&format!("{:?}", TOKEN.as_bytes()).replace(' ', ""))
        );
    }
}

#[test]
fn a_rank_does_not_trust_a_listener_that_cannot_prove_the_token() {
    let listener = TcpListener::bind(free_address()).unwrap();
    let env = TestEnv::default().with("P2PBENCH_TOKEN", TOKEN);
    let rank = Running::start(&mut task(&env, SWEEP, listener.local_addr().unwrap(), 1, 2));
    let (mut client, _) = listener.accept().unwrap();
    for header in [format!("{{\"p2pbench\":{:?}}}", [0; 16]), format!("{{\"Ok\":{:?}}}", [0; 32])] {
        client.write_all(&[&(header.len() as u32).to_be_bytes(), &[0; 4], header.as_bytes()].concat()).unwrap();
    }
    rank.finish().expect(2).says("another token");
}

#[test]
fn a_taken_port_a_taken_rank_and_a_missing_rank_are_named() {
    let env = TestEnv::default();
    let taken = TcpListener::bind(free_address()).unwrap();
    let unable = Running::start(&mut task(&env, SWEEP, taken.local_addr().unwrap(), 0, 2));
    let alone = Running::start(&mut task(&env, &format!("{SWEEP} --wait 1s"), free_address(), 1, 2));

    let address = free_address();
    let ranks = [0, 2, 2].map(|rank| Running::start(&mut task(&env, &format!("{SWEEP} --wait 3s"), address, rank, 3)));
    let [first, one, other] = ranks.map(Running::finish);
    let (admitted, refused) = if one.code == Some(2) { (other, one) } else { (one, other) };
    refused.expect(2).says("another rank 2 is already running");
    for present in [first, admitted] {
        present.expect(1).says(&format!("rank 1 did not come to {address}"));
    }
    alone.finish().expect(1).says("rank 0 did not come").says("refused");
    unable.finish().expect(2).says("cannot listen").says("in use");
}

#[test]
fn a_rank_that_dies_or_stops_is_named_and_the_others_exit() {
    for (victim, signal, what) in
        [(2, Signal::KILL, "is gone"), (0, Signal::KILL, "is gone"), (0, Signal::STOP, "stalled")]
    {
        let env = TestEnv::default();
        let mut ranks = Vec::from(start::<3>(&env, &format!("{ENDLESS} --timeout 2s"), free_address()));
        await_sampling(&env);
        let workers: Vec<_> = ranks.iter().flat_map(Running::workers).collect();
        let hit = ranks.remove(victim);
        hit.signal(signal);
        for survivor in ranks {
            survivor.finish().expect(1).says(&format!("rank {victim} {what}"));
        }
        drop(hit);
        await_gone(&workers);
    }
}

#[test]
fn plain_join_finds_the_job_in_each_launchers_variables() {
    let env = TestEnv::default();
    // torchrun's store is there already.
    let store = TcpListener::bind(free_address()).unwrap();
    let address = store.local_addr().unwrap();
    let host = address.ip();
    let port = address.port();
    let slurm = format!("SLURM_PROCID=@ SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID={port} SLURM_STEP_ID=0");
    let mpi = "OMPI_COMM_WORLD_RANK=@ OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0";
    let start = |variables: &str, rank: usize| {
        let variables = variables.replace('@', &rank.to_string());
        let mut command = env.command(&format!("{SWEEP} --join"));
        Running::start(command.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))))
    };
    for variables in [
        format!("RANK=@ WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR={host} MASTER_PORT={port}"),
        format!("{slurm} SLURM_LOCALID=0 SLURM_STEP_NODELIST={host},elsewhere"),
        format!("{slurm} SLURM_LOCALID=@ SLURM_STEP_TASKS_PER_NODE=2"),
        format!("{mpi} P2PBENCH_JOIN={}", free_address()),
    ] {
        assert_pass([0, 1].map(|rank| start(&variables, rank)));
    }
    start(mpi, 1).finish().expect(2).says("does not say where rank 0 runs");
    start("JOB_COMPLETION_INDEX=@", 1).finish().expect(2).says("set WORLD_SIZE");
}
