//! Which links the ring uses, by counting the bytes on each.

use crate::standin::{Gpu, HOST, Machine};
use crate::{SWEEP, assert_route, assert_spoiled};
use itertools::iproduct;
use p2pbench::model::{Route, Status};

const SIZE: u64 = 16 << 10;

/// The bytes that one allreduce sent over these links, as a multiple of its size.
fn sizes_moved(machine: &Machine, links: impl IntoIterator<Item = (usize, usize)>) -> f64 {
    let launches = |kernel| machine.calls(kernel).iter().filter(|call| call.gpu == Some(0)).count() as u64;
    // Each gate is followed by one launch that moves no data.
    let operations = launches("pipeline_f32") - launches("gate");
    let bytes: u64 = links.into_iter().map(|(from, to)| machine.bytes_moved(from, to)).sum();
    bytes as f64 / (operations * SIZE) as f64
}

#[test]
fn four_and_four_gpus_send_one_and_three_quarters_of_the_size_across_the_sockets() {
    // Rank order would cross between the sockets at every hop.
    let even = [0, 2, 4, 6];
    let odd = [1, 3, 5, 7];
    for (algo, expected) in [("ring", 1.75), ("staged", 4.0)] {
        let machine = Machine::of((0..8).map(|gpu| Gpu { socket: Some(gpu % 2), ..Gpu::nvidia() }));
        assert_route(&machine.env().verified(&format!("{SWEEP} --algo {algo} --sizes {SIZE}")), Route::Peer);
        let crossed = [iproduct!(even, odd), iproduct!(odd, even)].map(|links| sizes_moved(&machine, links));
        // At this size staged also tries its one-shot form, which sends more.
        assert!(crossed.iter().all(|&sent| sent == expected || algo == "staged" && sent > expected), "{crossed:?}");
    }
}

#[test]
fn a_ring_goes_round_a_denied_pair() {
    let machine = Machine::nvidia(4).denying(1, 2);
    assert_route(&machine.env().verified(&format!("{SWEEP} --algo ring --sizes {SIZE}")), Route::Peer);
    assert_eq!(sizes_moved(&machine, iproduct!(0..4, 0..4)), 4.0 * 1.5);
}

#[test]
fn only_the_hop_of_a_denied_pair_goes_through_the_host() {
    let machine = Machine::nvidia(4).denying(0, 3).denying(1, 3);
    assert_route(&machine.env().verified(&format!("{SWEEP} --algo ring --sizes {SIZE}")), Route::Host);
    assert_eq!(sizes_moved(&machine, iproduct!(0..4, 0..4)), 3.0 * 1.5);
    // Beside the data, the ranks clear their mailboxes once and copy a few words of results.
    assert!((1.5..1.6).contains(&sizes_moved(&machine, iproduct!(0..4, [HOST]))));
}

#[test]
fn auto_tries_the_ring_and_its_peer_hops_where_a_pair_is_denied() {
    let machine = Machine::nvidia(3).denying(0, 2);
    assert_route(&machine.env().verified(&format!("{SWEEP} --sizes 32K")), Route::Host);
    assert!(machine.bytes_moved(0, 1) > 0 && machine.bytes_moved(1, 2) > 0);
}

#[test]
fn a_ring_spans_two_vendors_and_more_gpus_than_one_can_map() {
    let mixed = Machine::of([Gpu::nvidia(), Gpu::amd(), Gpu::nvidia(), Gpu::amd()]);
    let devices = "--devices cuda:0,hip:0,cuda:1,hip:1";
    assert_route(&mixed.env().verified(&format!("{SWEEP} {devices} --algo ring --sizes {SIZE}")), Route::Host);
    assert_eq!(sizes_moved(&mixed, iproduct!(0..4, 0..4)), 2.0 * 1.5);
    assert_route(&Machine::nvidia(10).env().verified(&format!("{SWEEP} --algo ring --sizes 1K")), Route::Peer);
}

#[test]
fn hops_on_which_a_flag_can_overtake_its_data_go_through_the_host_or_are_refused() {
    let machine = Machine::of([Gpu::amd_on_pcie("gfx1100"); 3]);
    let args = format!("{SWEEP} --algo ring --sizes {SIZE}");
    assert_route(&machine.env().verified(&args), Route::Host);
    assert_spoiled(
        &machine.env().measure(&format!("{args} --route peer"), 3).results[0],
        Status::Unsupported,
        &["packet"],
    );
    assert_eq!(sizes_moved(&machine, iproduct!(0..3, 0..3)), 0.0);
}

#[test]
fn through_the_host_each_rank_writes_its_reduced_part_once() {
    let machine = Machine::nvidia(8);
    let size = 320 << 10;
    machine
        .env()
        .verified(&format!("sweep --samples 1 --batch 1 --warm-up 0 --route host --algo staged --sizes {size}"));
    let written = sizes_moved(&machine, [(0, HOST)]) * SIZE as f64 / size as f64;
    assert!((1.0..1.1).contains(&written), "{written}");
}
