use crate::common::{TestEnv, cores};
use p2pbench::model::{Order, Packet, Route, Samples};

#[test]
fn latency_covers_every_ordered_pair_and_keeps_every_sample() {
    let rows = TestEnv::default().verified("latency --samples 500 --order relaxed,acq-rel");
    let [a, b] = [0, 1].map(|index| format!("cpu:{}", cores()[index]));
    let seen: Vec<_> = rows.iter().map(|row| (row.devices.join(" "), row.settings.order.unwrap())).collect();
    let expected =
        [format!("{a} {b}"), format!("{b} {a}")].map(|pair| [(pair.clone(), Order::Relaxed), (pair, Order::AcqRel)]);
    assert_eq!(seen, expected.concat());
    for row in rows {
        let time = row.time_ns.unwrap();
        assert_eq!((row.route, time.samples, time.batch), (Some(Route::Host), Some(500), Some(1)));
        assert!([Some(0.0), time.min, time.p50, time.p90, time.p99, time.p999, time.max].is_sorted());
        assert_eq!(Samples::decode(&row.histogram.unwrap()).unwrap().timing(1), time);
    }
}

#[test]
fn payloads_travel_in_each_form() {
    let rows = TestEnv::default().verified("latency --sizes 16,48,4K --packet ll8,ll16,none --samples 20");
    assert_eq!(rows.len(), 2 * 3 * 3);
    assert!(
        rows.iter()
            .all(|row| (row.settings.packet == Some(Packet::None)) == (row.settings.order == Some(Order::AcqRel)))
    );
}

/// A busy machine can only lengthen a round trip, so the lower bound holds anywhere.
#[test]
fn no_sample_is_shorter_than_half_of_the_responders_delay() {
    for row in TestEnv::default().verified("latency --delay 200us --samples 50") {
        assert!(row.time_ns.unwrap().min.unwrap() > 97_000.0, "{:?}", row.time_ns);
    }
}

#[test]
fn two_ranks_on_one_core_give_no_latency() {
    TestEnv::default().run(&format!("latency --devices cpu:{}", cores()[0])).expect(3).says("one core");
}

#[test]
fn the_signal_rate_is_the_inverse_of_the_median_time_for_a_signal() {
    let rows = TestEnv::default().verified("signal --window 1,4 --channels 3 --order acq-rel --samples 5");
    assert_eq!(rows.len(), 4);
    for row in rows {
        let time = row.time_ns.unwrap();
        assert_eq!(time.batch, Some(32 * 3));
        assert_eq!(row.signals_per_s, Some(1e9 / time.p50.unwrap()));
    }
}

#[test]
fn combinations_of_order_and_packet_that_do_not_exist_are_shown_and_do_not_count() {
    let args = "latency --order relaxed,acq-rel --packet ll8,ll16,none --sizes 16 --samples 3";
    let rows = TestEnv::default().measure(args, 0).results;
    let verified: Vec<_> = rows.iter().map(|row| row.verified).collect();
    assert_eq!(verified, [true, false, true, false, false, true].repeat(2));
    TestEnv::default().run(args).says("--packet none goes with --order acq-rel");
}
