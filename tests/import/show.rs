//! `p2pbench show`.

use crate::common::invented::Edit;
use crate::folder::Folder;
use crate::machines::{measured, samples};
use crate::tools::{self, Nccl};
use base64::prelude::{BASE64_STANDARD, Engine};
use p2pbench::model::wire::{Document, Measurement};
use p2pbench::model::{LinkClass, Row, Status, Verdict};

fn healthy() -> Document {
    measured("elm", 2, |_, _| 300.0).into()
}

fn folder_with(document: &Document) -> Folder {
    let folder = Folder::new();
    folder.save("a.json", document);
    folder
}

#[test]
fn a_saved_result_comes_back_unchanged_from_a_file_or_standard_input() {
    let failed = Document { verdict: Verdict::Fail, ..healthy() };
    let folder = folder_with(&failed);
    assert_eq!(folder.json("show a.json"), (0, failed.clone()));
    assert_eq!(folder.json("show - < a.json"), (0, failed));
}

#[test]
fn a_real_run_reads_back_unchanged_and_is_the_same_as_itself() {
    let folder = Folder::new();
    let measured = folder.json::<Document>("latency --samples 200 --output a.json");
    assert_eq!(folder.json("show a.json"), measured);
    folder.run("compare a.json a.json").expect(0).says("same");
}

#[test]
fn an_import_that_is_saved_reads_back_the_same() {
    let folder = Folder::new();
    let utf16 = format!("\u{feff}{}", tools::p2p_sample(3, &|_, _| 20.0).replace('\n', "\r\n"));
    folder.write("log", Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)));
    assert!(folder.run("show log --output log.json").stdout.contains("p2pBandwidthLatencyTest"));
    assert_eq!(folder.json::<Document>("show log.json"), folder.json("show log"));
}

#[test]
fn a_topology_labels_a_measurement() {
    let folder = Folder::new();
    folder.write("log", Nccl::allreduce(2, &[9.0]).text()).write("topo", tools::nvidia_smi(2, &|_, _| "NV4".into()));
    let (code, joined) = folder.json::<Document>("show log --topology - < topo");
    assert_eq!(
        (code, joined.links[1].class, joined.links[1].lanes, joined.results.len()),
        (0, LinkClass::Nvlink, Some(4), 2)
    );
    folder.refuses("show - --topology - < topo", "standard input can be read only once");
    folder.write("amd", tools::rocm_smi(2)).refuses("show log --topology amd", "amd does not fit log");
}

#[test]
fn a_newer_format_and_a_cut_missing_or_huge_file_are_refused_by_name() {
    let folder = Folder::new();
    folder.write("new.json", r#"{"format": "p2pbench/2", "rows": []}"#);
    folder.refuses("show new.json", "new.json: its format, p2pbench/2, is newer");
    folder
        .write("cut.json", "{\n\"format\": \"p2pbench/1\",\n")
        .refuses("show cut.json", "line 3: the JSON is cut short");
    folder.refuses("show absent", "absent: No such file");
    folder.refuses("show /dev/zero", "larger than the limit of 64 MiB");
}

#[test]
fn a_histogram_with_any_bit_flipped_is_refused_or_still_right() {
    let encoded = samples(700.0, 0.01).encode();
    let bytes = BASE64_STANDARD.decode(&encoded).unwrap();
    let whole = samples(700.0, 0.01);
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        let decoded = p2pbench::model::Samples::decode(&BASE64_STANDARD.encode(flipped));
        assert!(decoded.ok().is_none_or(|samples| samples == whole), "bit {bit}");
    }
    let mut document = healthy();
    document.results[1].histogram = Some(encoded[..40].into());
    folder_with(&document)
        .refuses("show a.json", "result 2 (bandwidth of 64 MiB, cuda:1 to cuda:0): its histogram is damaged");
}

#[test]
fn a_pass_that_the_contents_contradict_is_no_pass() {
    fn without_figures(document: &Document, status: Status) -> Measurement {
        Row::from(document.results[0].clone()).without_figures(status, "a reason").into()
    }
    let verdict = |change: fn(&mut Document)| {
        let mut document = healthy();
        change(&mut document);
        folder_with(&document).json::<Document>("show a.json").1.verdict
    };
    assert_eq!(verdict(|it| it.results[0] = without_figures(it, Status::Corrupt)), Verdict::Fail);
    assert_eq!(verdict(|it| it.results[0] = without_figures(it, Status::Skipped)), Verdict::Unmeasured);
    assert_eq!(verdict(|it| it.results[0].histogram = Some(samples(5.0, 0.1).encode())), Verdict::Unmeasured);
    assert_eq!(verdict(|it| it.complete = false), Verdict::Unmeasured);
}

#[test]
fn impossible_rows_are_refused() {
    let refuses = |change: fn(&mut Document), cause| {
        let mut document = healthy();
        change(&mut document);
        folder_with(&document).refuses("show a.json", cause);
    };
    refuses(|it| it.results[0].gb_per_s = Some(-1.0), "negative");
    refuses(|it| it.results[0].gb_per_s = None, "has no figure");
    refuses(|it| it.results[0].devices[0] = "cuda:9".into(), "not among the devices");
}
