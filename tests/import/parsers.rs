//! What each tool's output means.

use crate::common::invented::gpu;
use crate::tools::{self, Nccl};
use p2pbench::import;
use p2pbench::model::wire::{Document, Measurement};
use p2pbench::model::{Access, Dtype, LinkClass, Pattern, Reduce, Route, Status, Verdict};

/// As `show --format json` prints it.
pub fn parse(text: &str) -> Result<Document, String> {
    import::parse(text).map(Document::from).map_err(|error| error.to_string())
}

pub fn join(measured: &str, topology: &str) -> Result<p2pbench::model::Document, String> {
    import::join(import::parse(measured).unwrap(), &import::parse(topology).unwrap())
}

/// 10.01 for row 0 and column 1, so that a figure tells which cell it is from.
pub fn by_cell(row: usize, column: usize) -> f64 {
    10.0 * (row + 1) as f64 + column as f64 / 100.0
}

#[track_caller]
pub fn refused(text: &str, cause: &str) {
    let error = parse(text).expect_err("it is refused");
    assert!(error.contains(cause), "{error}");
}

fn between<'a>(document: &'a Document, devices: &[&str]) -> Vec<&'a Measurement> {
    document.results.iter().filter(|row| row.devices == devices).collect()
}

fn rates(document: &Document, devices: &[&str]) -> Vec<f64> {
    between(document, devices).iter().filter_map(|row| row.gb_per_s).collect()
}

pub fn allreduce() -> String {
    Nccl::allreduce(4, &[50.0, 80.0, 150.0]).text()
}

#[test]
fn an_nccl_log_gives_a_row_for_each_size_and_placement_with_ranks_from_the_rank_lines() {
    let document = parse(&allreduce()).unwrap();
    let row = &document.results[3];
    assert_eq!((document.results.len(), row.devices.len(), row.size_bytes), (6, 4, Some(8 << 20)));
    assert_eq!((row.time_ns.unwrap().mean, row.gb_per_s, row.bus_gb_per_s), (Some(80e3), Some(104.86), Some(157.29)));
    assert_eq!(
        (row.settings.in_place, row.settings.method.as_deref(), row.verified),
        (Some(true), Some("nccl-tests"), true)
    );
    assert_eq!(
        (document.devices[1].pci.as_deref(), document.host.name.as_deref()),
        (Some("0000:25:00.0"), Some("elm-7"))
    );
}

#[test]
fn the_collective_is_told_from_the_columns() {
    let cases = [
        ("sum", -1, true, 0.75, "0", "reduce-scatter"),
        ("none", -1, true, 0.75, "0", "allgather"),
        ("none", -1, true, 0.75, "N/A", "alltoall"),
        ("none", 0, false, 1.0, "0", "broadcast"),
        ("sum", 0, false, 1.0, "0", "reduce"),
        ("sum", -1, false, 1.0, "N/A", "sendrecv"),
    ];
    for (operation, root, is_divided, bus_factor, check, name) in cases {
        let log = Nccl { operation, root, is_divided, bus_factor, checks: ["0", check], ..Nccl::allreduce(4, &[50.0]) };
        assert_eq!(parse(&log.text()).unwrap().results[0].test.to_string(), name);
    }
}

#[test]
fn an_import_that_an_earlier_release_saved_is_still_the_same_case() {
    let log = Nccl { operation: "prod", root: 2, bus_factor: 1.0, ..Nccl::allreduce(4, &[50.0]) };
    let now = parse(&log.text().replace(" float", "uint32")).unwrap();
    let mut earlier = now.clone();
    for settings in earlier.results.iter_mut().map(|row| &mut row.settings) {
        assert!(settings.dtype.take().is_some() && settings.reduce.take().is_some() && settings.root.take() == Some(2));
        settings.method = Some("nccl-tests, uint32, prod, root 2".into());
    }
    let read = parse(&serde_json::to_string(&earlier).unwrap()).unwrap();
    assert_eq!(read.results[0].settings, now.results[0].settings);
}

#[test]
fn a_table_that_two_collectives_fit_says_so_unless_the_program_is_named() {
    let log = Nccl { checks: ["N/A"; 2], ..Nccl::allreduce(2, &[50.0]) }.text();
    let unnamed = parse(&log).unwrap();
    assert_eq!(unnamed.findings[0].message, "the table is shown as allreduce, but could as well be of sendrecv");
    assert_eq!(unnamed.results[0].settings.method.as_deref(), Some("nccl-tests, perhaps sendrecv"));
    let row = &parse(&format!("$ build/sendrecv_perf -c 0\n{log}")).unwrap().results[0];
    assert_eq!((&*row.test.to_string(), row.verified), ("sendrecv", false));
}

#[test]
fn the_librarys_log_inside_a_row_changes_nothing() {
    let message = "elm-7:4021:4030 [0] NCCL INFO Connected all rings\n";
    let noisy = allreduce().replacen("      -1", &format!("      -1{message}{message}"), 1);
    assert_eq!(parse(&noisy), parse(&allreduce()));
}

#[test]
fn wrong_elements_and_library_failures_fail_and_give_no_figure() {
    let document = parse(&Nccl { checks: ["0", "12"], ..Nccl::allreduce(4, &[50.0]) }.text()).unwrap();
    assert_eq!(
        (document.verdict, document.results[1].status, document.results[1].gb_per_s),
        (Verdict::Fail, Status::Corrupt, None)
    );
    let log = allreduce();
    let crashed =
        format!("{}elm-7: Test NCCL failure common.cu:9 'internal error'", &log[..log.find("   150.00").unwrap()]);
    let document = parse(&crashed).unwrap();
    assert_eq!((document.verdict, document.complete, document.results.len()), (Verdict::Fail, false, 4));
}

#[test]
fn the_old_layout_is_judged_by_its_largest_error() {
    let log = "# Rank 0 Pid 5 on oak device 0 [0x00] Tesla T4\n# Rank 1 Pid 6 on oak device 0 [0x00] Tesla T4\n\
        # size count type time algbw busbw error time algbw busbw error\n\
        1000000 125000 float 100.0 5.00 5.00 0e+00 100.0 5.00 5.00 3e-01\n# Out of bounds values : 1 FAILED\n";
    let document = parse(log).unwrap();
    let [fine, wrong] = &document.results[..] else { panic!("two rows") };
    assert_eq!((&*fine.test.to_string(), fine.gb_per_s, wrong.status), ("allgather", Some(10.0), Status::Corrupt));
    assert_eq!(fine.devices, ["cuda:0@rank0", "cuda:0@rank1"]);
}

#[test]
fn figures_that_fit_no_collective_are_refused() {
    refused(&allreduce().replacen("157.29", "175.29", 1), "line 12: the size, time and busbw fit no collective");
}

#[test]
fn rccl_tests_is_told_apart_and_odd_types_are_another_method() {
    let log = allreduce().replace("NVIDIA L40S", "AMD Instinct MI210").replace("float", "uint32").replace("sum", "avg");
    let row = &parse(&log).unwrap().results[0];
    assert_eq!((&*row.devices[0], row.settings.method.as_deref()), ("hip:0", Some("rccl-tests")));
    assert_eq!((row.settings.dtype, row.settings.reduce), (Some(Dtype::U32), Some(Reduce::Avg)));
    let row = &parse(&log.replace("uint32", "float19").replace("avg", "xor")).unwrap().results[0];
    assert_eq!(row.settings.method.as_deref(), Some("rccl-tests, float19, xor"));
}

#[test]
fn nvbandwidths_figures_follow_the_data_and_not_the_arrow() {
    let read = |name| parse(&tools::nvbandwidth("0.8", 3, &[(name, &[&by_cell])])).unwrap();
    assert_eq!(rates(&read("device_to_device_memcpy_read_ce"), &["cuda:1", "cuda:0"]), [10.01]);
    assert_eq!(rates(&read("device_to_device_memcpy_write_sm"), &["cuda:0", "cuda:1"]), [10.01]);
    assert_eq!(rates(&read("host_to_device_memcpy_ce"), &["host", "cuda:2"]), [10.02]);
    assert_eq!(rates(&read("all_to_one_write_ce"), &["cuda:0", "cuda:2", "cuda:1"]), [10.01]);
    let settings = &read("all_to_one_read_ce").results[0].settings;
    assert_eq!(
        (settings.pattern, settings.access, settings.summed),
        (Some(Pattern::OneToAll), Some(Access::Read), Some(true))
    );
}

#[test]
fn nvbandwidths_two_way_tests_keep_one_direction_apart_from_the_sum_in_text_and_json() {
    let tests: &[tools::NvbandwidthTest] =
        &[("device_to_device_bidirectional_memcpy_read_ce", &[&by_cell, &|_, _| 1.0, &|_, _| 99.0])];
    let document = parse(&tools::nvbandwidth("0.8", 2, tests)).unwrap();
    let figures = between(&document, &["cuda:1", "cuda:0"]).into_iter().map(|row| (row.gb_per_s, row.settings.summed));
    assert_eq!(Vec::from_iter(figures), [(Some(10.01), None), (Some(99.0), Some(true))]);
    assert_eq!(rates(&document, &["cuda:0", "cuda:1"]), [1.0, 99.0]);
    assert_eq!(parse(&tools::nvbandwidth_json(2, tests)), Ok(document));
}

#[test]
fn nvbandwidths_peer_latency_is_left_out_where_it_was_host_latency() {
    let read =
        |version| parse(&tools::nvbandwidth(version, 2, &[("device_to_device_latency_sm", &[&by_cell])])).unwrap();
    assert_eq!((read("0.7").results.len(), &*read("0.7").findings[0].kind), (0, "left-out"));
    assert_eq!(read("0.10.0").results[0].time_ns.unwrap().mean, Some(10.01));
}

#[test]
fn nvbandwidths_sum_catches_an_altered_cell_and_its_errors_and_waivers_never_pass() {
    let text = tools::nvbandwidth("0.8", 2, &[("host_to_device_memcpy_ce", &[&by_cell])]);
    refused(&text.replace("10.01", "70.01"), "line 14: the cells add up to 80.01, not to 20.01");
    assert_eq!(parse(&format!("{text}Waived: \n")).unwrap().verdict, Verdict::Unmeasured);
    let crashed = format!("{text}Running all_to_host_memcpy_sm.\n[CUDA_ERROR_ILLEGAL_ADDRESS] in expression x\n");
    assert_eq!(parse(&crashed).unwrap().verdict, Verdict::Fail);
}

#[test]
fn the_samples_enabled_matrix_is_the_host_route_without_access_and_its_diagonal_is_no_link() {
    let document = parse(&tools::p2p_sample(3, &by_cell)).unwrap();
    let enabled = |devices: [&str; 2]| between(&document, &devices)[1].clone();
    assert_eq!(enabled(["cuda:0", "cuda:1"]).route, Some(Route::Peer));
    assert_eq!(enabled(["cuda:0", "cuda:2"]).route, Some(Route::Host));
    let own = enabled(["cuda:0", "cuda:0"]);
    assert_eq!((own.route, own.gb_per_s), (Some(Route::Local), Some(5.0)));
    let latency = between(&document, &["cuda:1", "cuda:0"])[5];
    assert_eq!((latency.time_ns.unwrap().mean, latency.details.enqueue_ns), (Some(20e3), Some(2500.0)));
    assert!(latency.settings.method.as_ref().unwrap().contains("cost per queued copy"));
}

pub fn bridged(row: usize, column: usize) -> String {
    ["NV12", "PIX", "NODE", "SYS"][(row.max(column) - 1).min(3)].into()
}

const ACCESS: &str = "GPU0 GPU1\nGPU0 X CNS\nGPU1 OK X\n";

#[test]
fn nvidia_smis_links_and_access_are_told_apart_and_combine() {
    let document = parse(&tools::nvidia_smi(5, &bridged)).unwrap();
    let kinds: Vec<_> = document.links[..4].iter().map(|link| link.kind().to_string()).collect();
    assert_eq!(kinds, ["nvlink x12", "pcie-switch", "pcie-host", "cross-socket"]);
    assert_eq!(document.devices[4].numa_node, Some(2));
    let both = parse(&(tools::nvidia_smi(2, &bridged) + ACCESS)).unwrap();
    assert_eq!((both.links[0].class, both.links[0].peer_access), (LinkClass::Nvlink, Some(false)));
    assert_eq!(parse(&format!("$ nvidia-smi topo -p2p n\n{ACCESS}")).unwrap().links[0].peer_access, None);
    refused(&(tools::nvidia_smi(2, &bridged) + &tools::nvidia_smi(2, &|_, _| "SYS".into())), "contradicts");
    refused(&tools::nvidia_smi(2, &|_, _| "NVX".into()), "line 2: expected a link such as NV12 or SYS under GPU1");
}

#[test]
fn amds_tools_agree_in_every_form() {
    let classes = |text: &str| Vec::from_iter(parse(text).unwrap().links.iter().map(|link| link.class));
    assert_eq!(classes(&tools::rocm_smi(4))[..3], [LinkClass::Xgmi, LinkClass::PcieHost, LinkClass::CrossSocket]);
    assert_eq!(classes(&tools::amd_smi(4)), classes(&tools::rocm_smi(4)));
    assert_eq!(parse(&tools::amd_smi_json(4)), parse(&tools::amd_smi(4)));
    let older = r#"[{"gpu": 0, "link_type": {"gpu_1": "XGMI"}}, {"gpu": 1, "link_type": {"gpu_0": "XGMI"}}]"#;
    let rocm = r#"{"system": {"(Topology) Link type between DRM devices 0 and 1": "XGMI"}}"#;
    assert_eq!([classes(older), classes(rocm)], [[LinkClass::Xgmi; 2]; 2]);
    assert_eq!(parse(&tools::rocm_smi(2).replace("XGMI", "XXXX")).unwrap().findings[0].kind, "unknown-links");
    refused(&tools::rocm_smi(2).replace("GPU1 1 ", "GPU1 XGMI "), "line 4: expected a count of hops");
}

#[test]
fn a_topology_is_joined_in_pci_order_whatever_the_runtimes_order() {
    let reordered = allreduce().replace("[0000:1a:00]", "[0000:f0:00]");
    let joined = join(&reordered, &tools::nvidia_smi(4, &bridged)).unwrap();
    assert_eq!(joined.link(&gpu(1), &gpu(2)).unwrap().class, LinkClass::Nvlink);
    assert_eq!(joined.link(&gpu(0), &gpu(1)).unwrap().class, LinkClass::PcieHost);
    let in_one_paste = parse(&(tools::nvidia_smi(4, &bridged) + &reordered)).unwrap();
    assert_eq!(in_one_paste.links, *joined.links);
}

#[test]
fn a_topology_that_cannot_be_matched_is_refused() {
    let error = |log: &str, topology: &str| join(log, topology).unwrap_err();
    assert!(error(&allreduce(), &tools::nvidia_smi(5, &bridged)).contains("nothing says which are which"));
    assert!(error(&allreduce(), &tools::amd_smi(4)).contains("same vendor"));
    assert!(
        error(&allreduce().replacen("elm-7", "elm-8", 2), &tools::nvidia_smi(4, &bridged)).contains("several nodes")
    );
}

#[test]
fn what_is_unknown_or_mixed_is_refused_with_the_cause() {
    refused(" \n", "it is empty");
    refused(&format!("# Measured by p2pbench 0.1.0\n{}", allreduce()), "give its JSON");
    refused(&tools::amd_smi_json(2).replace("ENABLED", "on"), "GPU 0: expected ENABLED or DISABLED, found \"on\"");
    refused(
        r#"{"nvbandwidth": {"testcases": [{"name": "x", "status": "passed"}]}}"#,
        "not one of nvbandwidth's statuses",
    );
    refused("\nsize,time\n1,2\n", "line 2: what starts with \"size,time\" is not a p2pbench result");
    refused("{\n\"nvbandwidth\": {\n", "line 2: the JSON is cut short");
    refused(&(allreduce() + &tools::p2p_sample(2, &by_cell)), "both nccl-tests and p2pBandwidthLatencyTest");
    refused(&tools::amd_smi_json(2).repeat(2), "a second JSON document");
    refused(&tools::nvidia_smi(257, &|_, _| "SYS".into()), "more than the limit of 256");
}

#[test]
#[ignore = "needs the corpus"]
fn real_outputs_of_the_corpus_are_read() {
    let read = |name: &str| import::read(&crate::common::corpus().join("outputs").join(name));
    let expected = [
        ("amdsmi-topology_4gpu_xgmi.json", 4, 12, 0),
        ("amdsmi-topology_8xmi300x.txt", 8, 56, 0),
        ("nccl-tests_8xa100_old_columns.log", 8, 0, 64),
        ("nccl-tests_8xrtx5090_v2.18_no_footer.log", 8, 0, 50),
        ("nvbandwidth_1xh200_v0.8.txt", 1, 0, 18),
        ("nvbandwidth_4xrtx5090_v0.8_waived.json", 4, 0, 72),
        ("nvbandwidth_8xh800_v0.2.txt", 8, 0, 624),
        ("nvsmi-topo-p2p_4gpu_ok_ns.txt", 4, 12, 0),
        ("nvsmi-topo_4gpu_one_bridge_pair.txt", 4, 12, 0),
        ("nvsmi-topo_4gpu_soc_oldest.txt", 4, 12, 0),
        ("nvsmi-topo_4xrtx6000ada_dualsocket.txt", 4, 12, 0),
        ("nvsmi-topo_8gpu_nvswitch_nv12.txt", 8, 56, 0),
        ("p2pblt_4xrtx6000ada_dualsocket.txt", 4, 12, 96),
        ("rocmsmi-showtopo_4xmi300a.txt", 4, 12, 0),
    ];
    for (name, devices, links, results) in expected {
        let found = read(name).unwrap();
        let is_whole = !name.contains("no_footer");
        assert_eq!(
            (found.devices.len(), found.links.len(), found.results.len(), found.complete),
            (devices, links, results, is_whole),
            "{name}"
        );
    }
    assert!(
        read("rocmsmi-showtopo_mi300_tpx_broken.txt").unwrap_err().to_string().contains("line 7: expected a weight")
    );
}
