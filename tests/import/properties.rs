//! What holds for every parser, on any machine's output.

use crate::machines;
use crate::tools::{self, Nccl};
use p2pbench::import::parse;
use p2pbench::judge::compare::compare;
use proptest::prelude::*;
use proptest::sample::Index;

pub const FORMATS: usize = 9;

/// A tool's output, in which the cell of row 0 and column 1 holds `figures[1]`.
pub fn output(format: usize, gpus: usize, figures: &[f64]) -> String {
    let cell = |row: usize, column: usize| figures[(row * gpus + column) % figures.len()];
    let tests: &[tools::NvbandwidthTest] = &[
        ("device_to_device_memcpy_write_ce", &[&cell]),
        ("device_to_device_bidirectional_memcpy_read_sm", &[&cell, &cell, &cell]),
        ("device_to_host_memcpy_sm", &[&cell]),
    ];
    match format {
        0 => Nccl::allreduce(gpus, &figures[1..]).text(),
        1 => tools::nvbandwidth("0.8", gpus, tests),
        2 => tools::nvbandwidth_json(gpus, tests),
        3 => tools::p2p_sample(gpus, &cell),
        4 => tools::nvidia_smi(gpus, &|row, column| format!("NV{}", cell(row, column) as u32)),
        5 => tools::rocm_smi(gpus),
        6 => tools::amd_smi(gpus),
        7 => tools::amd_smi_json(gpus),
        _ => serde_json::to_string_pretty(&machines::measured("elm-7", gpus.min(3), cell)).unwrap(),
    }
}

fn figures() -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec((100..400_000u32).prop_map(|hundredths| f64::from(hundredths) / 100.0), 2..7)
}

fn pasted(text: &str, ways: [bool; 7]) -> String {
    let changes: [fn(&str) -> String; 7] = [
        |text| text.replace('\t', "    "),
        |text| text.lines().map(|line| format!("\x1b[4m{line}\x1b[0m\n")).collect(),
        |text| text.lines().map(|line| format!("    {line}  \n\n")).collect(),
        |text| text.replace("  ", "\u{a0} "),
        |text| format!("[me@elm-7 ~]$ ./bench.sh | tee log\n{text}\n[me@elm-7 ~]$ "),
        |text| format!("Here is what I get:\n```text\n{text}\n```\n"),
        |text| text.replace('\n', "\r\n"),
    ];
    changes.iter().zip(ways).filter(|(_, is_used)| *is_used).fold(text.into(), |text, (change, _)| change(&text))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn figures_are_read_as_they_were_printed(gpus in 2..9usize, figures in figures()) {
        let read = |format| parse(&output(format, gpus, &figures)).unwrap();
        prop_assert_eq!(read(0).results[0].time_ns().unwrap().mean, Some((figures[1] * 1e3).round()));
        prop_assert_eq!(read(1).results[0].gb_per_s(), Some(figures[1]));
        prop_assert_eq!(read(1), read(2));
        prop_assert_eq!(read(3).results[1].gb_per_s(), Some(figures[1]));
        prop_assert_eq!(read(4).links[0].lanes, Some(figures[1] as u32));
        prop_assert_eq!(read(5).links.len(), gpus * (gpus - 1));
        prop_assert_eq!(read(6), read(7));
    }

    #[test]
    fn a_paste_is_read_as_the_clean_file_is(gpus in 2..5usize, figures in figures(), ways: [bool; 7]) {
        for text in (0..FORMATS).map(|format| output(format, gpus, &figures)) {
            prop_assert_eq!(parse(&pasted(&text, ways)), Ok(parse(&text).unwrap()));
        }
    }

    #[test]
    fn damage_never_panics(
        figures in figures(),
        edits in prop::collection::vec((any::<Index>(), 0..40usize, "[ \n0-9Ae.:#\"é-]{0,3}|nan|0{20}|9{20}"), 1..4),
    ) {
        for format in 0..FORMATS {
            let text = output(format, 3, &figures);
            let mut bytes = text.clone().into_bytes();
            for (at, length, inserted) in &edits {
                let start = at.index(bytes.len());
                bytes.splice(start..(start + length % 7 * (length / 7)).min(bytes.len()), inserted.bytes());
            }
            match parse(&String::from_utf8_lossy(&bytes)) {
                Ok(damaged) => drop(compare(("a", &parse(&text).unwrap()), ("b", &damaged), 0.1)),
                Err(cause) => prop_assert!(cause.to_string().len() < 600, "{cause}"),
            }
        }
    }
}
