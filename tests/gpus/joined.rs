//! `--join` on GPUs.

use crate::common::Running;
use crate::standin::Machine;
use p2pbench::model::Route;
use p2pbench::model::wire::Document;

/// Starts a rank for each list of variables, as Slurm would, and gives rank 0's result.
fn job(machine: &Machine, args: &str, ranks: &[&[(&str, &str)]], code: i32) -> Document {
    let env = machine.env().with("SLURM_STEP_NUM_TASKS", ranks.len().to_string());
    let start = |(rank, variables): (usize, &&[(&str, &str)])| {
        let mut command = env.command(&format!("{args} --join job --format json"));
        command.envs(["SLURM_PROCID", "SLURM_LOCALID"].map(|name| (name, rank.to_string())));
        Running::start(command.envs(variables.iter().copied()))
    };
    let running: Vec<_> = ranks.iter().enumerate().map(start).collect();
    running.into_iter().map(|rank| rank.finish().expect(code)).collect::<Vec<_>>()[0].document()
}

const SWEEP: &str = "sweep --sizes 1004 --samples 1 --batch 2";

#[test]
fn on_one_node_each_rank_takes_its_own_gpu_and_every_algorithm_runs() {
    let rows = job(&Machine::amd(3), &format!("{SWEEP} --algo packet,direct,staged,ccl"), &[&[], &[], &[]], 0).results;
    assert!(rows.len() == 4 && rows.iter().all(|row| row.verified && row.devices == ["hip:0", "hip:1", "hip:2"]));
}

#[test]
fn ranks_that_each_see_one_gpu_are_told_apart() {
    let masks = [[("CUDA_VISIBLE_DEVICES", "1")], [("CUDA_VISIBLE_DEVICES", "0")]];
    let machine = Machine::nvidia(2);
    let document = job(&machine, SWEEP, &[&masks[0], &masks[1]], 0);
    assert_eq!(document.results[0].devices, ["cuda:0", "cuda:0@rank1"]);
    assert_eq!(document.results[0].route, Some(Route::Peer));
    assert_eq!(
        document.devices.iter().map(|gpu| gpu.pci.clone().unwrap()).collect::<Vec<_>>(),
        [machine.pci(1), machine.pci(0)]
    );
}

#[test]
fn between_nodes_the_library_carries_the_data() {
    let document = job(&Machine::amd(2), SWEEP, &[&[("NCCL_HOSTID", "a")], &[("NCCL_HOSTID", "b")]], 0);
    let row = &document.results[0];
    assert!(row.verified && row.details.algorithm.as_ref().unwrap().starts_with("RCCL"), "{row:?}");
    assert_eq!(row.devices[1], format!("hip:1@{}", document.host.name.unwrap()));
}

#[test]
fn processes_that_would_take_turns_on_one_gpu_give_no_figure() {
    assert!(job(&Machine::nvidia(1), SWEEP, &[&[], &[]], 3).summary.contains("without MPS"));
}
