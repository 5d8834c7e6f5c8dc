//! Switch channels: by multicast where the GPUs have it, and otherwise emulated and compared with nothing.

use crate::harness::{on_cores, on_gpus, roomy, sweep};
use crate::notation::{plan, with};
use crate::samples;
use crate::standin::{Effect, Fabric, Fault, Gpu, Machine};
use p2pbench::model::Status;
use serde_json::{Value, json};

fn switched(gpus: usize) -> Machine {
    Machine::of(vec![roomy(Gpu::nvidia()); gpus]).fabric(Fabric::Nvswitch)
}

/// Whether each row says that its switch channels were emulated.
fn emulated(machine: &Machine, plan: &Value, options: &str) -> Vec<bool> {
    on_gpus(machine, plan).verified(&sweep(options)).iter().map(|row| row.settings.emulated == Some(true)).collect()
}

#[test]
fn every_switch_operation_uses_multicast_where_there_is_some() {
    let in_words = with(samples::switch_allreduce(), [("/buffer_alignment", json!(4))]);
    for (plan, options) in [
        (samples::switch_allreduce(), "--sizes 9600 --dtype bf16 --trace t.json"),
        (in_words, "--sizes 84"),
        (samples::switch_allgather(), "--sizes 960"),
        (samples::switch_packet_allgather(), "--sizes 960 --packet ll8,ll16"),
    ] {
        let machine = switched(3);
        assert!(!emulated(&machine, &plan, options).contains(&true));
        assert!(!machine.calls("cuMulticastCreate").is_empty());
    }
}

#[test]
fn a_switch_that_spoils_data_makes_the_row_corrupt() {
    let machine = switched(3).with(Fault::call("multimem", Effect::WrongData));
    let rows = on_gpus(&machine, &samples::switch_allreduce()).measure(&sweep("--sizes 960"), 1).results;
    assert_eq!(rows[0].status, Status::Corrupt);
}

#[test]
fn each_group_of_ranks_has_its_own_multicast_address() {
    // Ranks 0 and 1 share what they have, as do 2 and 3, and then each sends its pair's data to the other pair.
    let block = |me: usize| {
        let near = me ^ 1;
        let far = me ^ 2;
        let ours = me & 2;
        vec![format!(
            "signal {near} {far}; wait {near} {far}; nop; gstore i0 > *o{me}; nop; signal {near}; wait {near}; nop; \
             put o{ours}+2 > {far}o{ours}+2; nop; signal {far}; wait {far}"
        )]
    };
    let mut plan = plan("allgather", [1, 4, 0], &[0, 1, 2, 3].map(block));
    for rank in 0..4 {
        plan["gpus"][rank]["channels"][3]["rank_groups"][0]["ranks"] = json!([rank & 2, rank | 1]);
    }
    let machine = switched(4);
    assert_eq!(emulated(&machine, &plan, "--sizes 1K"), [false]);
    assert_eq!(machine.calls("cuMulticastCreate").len(), 2);
}

#[test]
fn what_a_switch_cannot_do_is_emulated() {
    let greatest = samples::switch_allreduce().to_string().replace("\"glres\"", "\"glres\",\"reduce_op\":\"max\"");
    assert_eq!(emulated(&switched(3), &greatest.parse().unwrap(), "--sizes 960 --dtype f32,f16"), [true, false]);
    assert_eq!(emulated(&switched(3), &samples::switch_allgather(), "--sizes 960 --sharing ipc"), [true]);
    let on_pcie = Machine::of([roomy(Gpu::nvidia()); 3]);
    assert_eq!(emulated(&on_pcie, &samples::switch_allgather(), "--sizes 960"), [true]);
}

#[test]
fn an_emulated_time_is_compared_with_nothing() {
    let env = on_cores(&samples::switch_allreduce());
    let table = env.run(&sweep("--sizes 960,1920 --algo auto")).expect(0).says("emulated").stdout;
    let rows: Vec<_> = table.lines().filter(|line| line.contains("960 B") || line.contains("1.88 KiB")).collect();
    assert!(rows.len() >= 2 && !rows.iter().any(|row| row.contains(['▸', '×'])), "{table}");

    let alone = env.measure(&sweep("--sizes 960,1920 --output b.json"), 0);
    assert!(alone.curves.is_empty());
    let compared = env.run("compare b.json b.json --format json").expect(3).stdout;
    let compared: Value = serde_json::from_str(&compared).unwrap();
    assert_eq!(compared["headline"]["rows"], json!([]));
    assert!(compared["cases"].as_array().unwrap().iter().all(|case| case["ratio"].is_null()));
    env.run("compare b.json b.json").says("not comparable").says("were emulated");

    let limit = "[[limit]]\ntest = 'allreduce'\nbetween = 'cores'\nmax-p50 = '10s'";
    env.write("p.toml", format!("[[sweep]]\nplan = 'plan.json'\nsizes = '960B'\n{limit}"));
    env.run("run p.toml").expect(3).says("its switch channels were emulated");
}
