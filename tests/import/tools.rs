//! Prints what each tool would, for made-up machines. `Figures` gives the number for a row and a column.

use serde_json::json;

pub type Figures<'a> = &'a dyn Fn(usize, usize) -> f64;

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

pub fn bus(gpu: usize) -> String {
    format!("{:02x}", 0x1a + 0x0b * gpu)
}

pub struct Nccl {
    pub ranks: usize,
    pub operation: &'static str,
    pub root: i32,
    /// Whether the count is one rank's share.
    pub is_divided: bool,
    pub bus_factor: f64,
    /// The `#wrong` cells.
    pub checks: [&'static str; 2],
    pub microseconds: Vec<f64>,
}

impl Nccl {
    pub fn allreduce(ranks: usize, microseconds: &[f64]) -> Self {
        let bus_factor = 2.0 - 2.0 / ranks as f64;
        let microseconds = microseconds.into();
        Self { ranks, operation: "sum", root: -1, is_divided: false, bus_factor, checks: ["0", "0"], microseconds }
    }

    pub fn size(&self, row: usize) -> usize {
        (self.ranks << 20) << row
    }

    pub fn text(&self) -> String {
        let smallest = self.size(0);
        let largest = self.size(self.microseconds.len() - 1);
        let ranks = each(self.ranks, |rank| {
            let bus = bus(rank);
            format!("#  Rank {rank:2} Group  0 Pid   4021 on      elm-7 device {rank:2} [0000:{bus}:00] NVIDIA L40S\n")
        });
        let rows = each(self.microseconds.len(), |row| {
            let size = self.size(row);
            let time = self.microseconds[row];
            let count = size / 4 / if self.is_divided { self.ranks } else { 1 };
            let algbw = size as f64 / time / 1e3;
            let figures = |check| format!("  {time:7.2}  {algbw:6.2}  {:6.2}  {check:>6}", algbw * self.bus_factor);
            let figures = self.checks.map(figures).concat();
            format!("{size:12}  {count:12}     float  {:>6}  {:6}{figures}\n", self.operation, self.root)
        });
        format!(
            "# nThread 1 nGpus 1 minBytes {smallest} maxBytes {largest} step: 2(factor) warmup iters: 1 iters: 20 \
             agg iters: 1 validation: 1 graph: 0\n#\n# Using devices\n{ranks}#\n\
             #   size   count   type   redop   root   time   algbw   busbw  #wrong   time   algbw   busbw  #wrong\n\
             #    (B) (elements)                      (us)  (GB/s)  (GB/s)           (us)  (GB/s)  (GB/s)\n\
             {rows}# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 12.5\n#\n"
        )
    }
}

/// A test's name and its matrices.
pub type NvbandwidthTest<'a> = (&'a str, &'a [Figures<'a>]);

fn grid(gpus: usize, name: &str, figures: Figures) -> Vec<Vec<Option<f64>>> {
    let is_square = name.contains("device_to_device");
    let row = |row| (0..gpus).map(|column| (!is_square || row != column).then(|| figures(row, column))).collect();
    (0..if is_square { gpus } else { 1 }).map(row).collect()
}

pub fn nvbandwidth(version: &str, gpus: usize, tests: &[NvbandwidthTest]) -> String {
    let mut text = format!("nvbandwidth Version: v{version}\n\nDriver Version: 575.51\n\nelm-7\n");
    text += &each(gpus, |gpu| format!("Device {gpu}: NVIDIA L40S (00000000:{}:00)\n", bus(gpu)));
    for (name, matrices) in tests {
        text += &format!("\nRunning {name}.\n");
        for (index, &figures) in matrices.iter().enumerate() {
            let grid = grid(gpus, name, figures);
            let part = if matrices.len() == 3 { ["Read1 ", "Read2 ", "Total "][index] } else { "" };
            text += &format!("memcpy CE GPU(row) <-> GPU(column) {part}bandwidth (GB/s)\n");
            text += &format!("  {}\n", each(gpus, |gpu| format!("{gpu:10}")));
            let cell = |cell: Option<f64>| cell.map_or("       N/A".into(), |figure| format!("{figure:10.2}"));
            text += &each(grid.len(), |row| format!("{row:2}{}\n", each(gpus, |column| cell(grid[row][column]))));
            text += &format!("\nSUM {name} {:.2}\n\n", grid.iter().flatten().flatten().sum::<f64>());
        }
    }
    text + "NOTE: The reported results may differ.\n"
}

pub fn nvbandwidth_json(gpus: usize, tests: &[NvbandwidthTest]) -> String {
    let test = |(name, matrices): &NvbandwidthTest| {
        let grids: Vec<_> = matrices.iter().map(|&figures| grid(gpus, name, figures)).collect();
        let cell = |cell: &Option<f64>| cell.map_or("N/A".into(), |figure| figure.to_string());
        let matrix: Vec<Vec<_>> = grids.iter().flatten().map(|row| row.iter().map(cell).collect()).collect();
        let sum: f64 = grids[grids.len() - 1].iter().flatten().flatten().sum();
        json!({"name": name, "status": "Passed", "bandwidth_matrix": matrix, "sum": sum})
    };
    let devices: Vec<_> =
        (0..gpus).map(|gpu| format!("{gpu}: NVIDIA L40S (00000000:{}:00): (elm-7)", bus(gpu))).collect();
    let tests: Vec<_> = tests.iter().map(test).collect();
    let output = json!({"version": "v0.8", "Driver Version": "575.51", "GPU Device list": devices, "testcases": tests});
    format!("{:#}\n", json!({ "nvbandwidth": output }))
}

/// Only neighbours in pairs (0 and 1, 2 and 3) have peer access.
pub fn p2p_sample(gpus: usize, figures: Figures) -> String {
    let matrix = |corner: &str, cell: &dyn Fn(usize, usize) -> String| {
        let rows = each(gpus, |row| format!("{row:6} {}\n", each(gpus, |column| cell(row, column))));
        format!("   {corner}{}\n{rows}", each(gpus, |gpu| format!("{gpu:6} ")))
    };
    let figures = |corner| matrix(corner, &|row, column| format!("{:6.2} ", figures(row, column)));
    let mut text = each(gpus, |gpu| {
        format!("Device: {gpu}, NVIDIA L40S, pciBusID: {}, pciDeviceID: 0, pciDomainID:0\n", bus(gpu))
    });
    text += "P2P Connectivity Matrix\n";
    text += &matrix("D\\D", &|row, column| format!("{:6}", u8::from(row / 2 == column / 2)));
    for title in [
        "Unidirectional P2P=Disabled",
        "Unidirectional P2P=Enabled",
        "Bidirectional P2P=Disabled",
        "Bidirectional P2P=Enabled",
    ] {
        text += &format!("{title} Bandwidth Matrix (GB/s)\n{}", figures("D\\D"));
    }
    for title in ["P2P=Disabled Latency", "P2P=Enabled Latency (P2P Writes)"] {
        text += &format!("{title} Matrix (us)\n{}\n{}", figures("GPU"), matrix("CPU", &|_, _| "  2.50 ".into()));
    }
    text
}

pub fn nvidia_smi(gpus: usize, link: &dyn Fn(usize, usize) -> String) -> String {
    let rows = each(gpus, |row| {
        let cells =
            each(gpus, |column| if row == column { "\t X ".into() } else { format!("\t{}", link(row, column)) });
        format!("GPU{row}{cells}\tPXB\t0-15,32-47\t{}\t\tN/A\n", row / 2)
    });
    let header = each(gpus, |gpu| format!("\tGPU{gpu}"));
    format!("{header}\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n{rows}\nLegend:\n\n  X    = Self\n")
}

/// The type and the hops of a link where GPUs 0 and 1 are bridged, and GPUs from 3 on are at another socket.
pub fn amd_link(row: usize, column: usize) -> (&'static str, u32) {
    match (row.min(column), row.max(column)) {
        _ if row == column => ("SELF", 0),
        (0, 1) => ("XGMI", 1),
        (low, high) => ("PCIE", if low < 3 && high >= 3 { 3 } else { 2 }),
    }
}

fn amd_table(gpus: usize, label: &dyn Fn(usize) -> String, cell: &dyn Fn(usize, usize) -> String) -> String {
    let rows =
        each(gpus, |row| format!("{} {}\n", label(row), each(gpus, |column| format!("{:12} ", cell(row, column)))));
    format!("       {}\n{rows}\n", each(gpus, |gpu| format!("{:12} ", label(gpu))))
}

pub fn rocm_smi(gpus: usize) -> String {
    let table = |cell: &dyn Fn(usize, usize) -> String| amd_table(gpus, &|gpu| format!("GPU{gpu}"), cell);
    let hops = table(&|row, column| amd_link(row, column).1.to_string());
    let types = table(&|row, column| amd_link(row, column).0.replace("SELF", "0"));
    let nodes = each(gpus, |gpu| format!("GPU[{gpu}]\t\t: (Topology) Numa Node: {}\n", gpu / 3));
    format!("==== Hops between two GPUs ====\n{hops}==== Link Type between two GPUs ====\n{types}{nodes}")
}

pub fn amd_smi(gpus: usize) -> String {
    let table = |cell: &dyn Fn(usize, usize) -> String| amd_table(gpus, &|gpu| format!("0000:{}:00.0", bus(gpu)), cell);
    let access = table(&|row, column| if amd_link(row, column).1 < 3 { "ENABLED" } else { "DISABLED" }.into());
    let hops = table(&|row, column| amd_link(row, column).1.to_string());
    let types = table(&|row, column| amd_link(row, column).0.into());
    format!("ACCESS TABLE:\n{access}HOPS TABLE:\n{hops}LINK TYPE TABLE:\n{types}")
}

pub fn amd_smi_json(gpus: usize) -> String {
    let link = |row, column| {
        let (link_type, hops) = amd_link(row, column);
        let status = if hops < 3 { "ENABLED" } else { "DISABLED" };
        json!({"gpu": column, "link_type": link_type, "num_hops": hops, "link_status": status})
    };
    let links = |row| (0..gpus).map(|column| link(row, column)).collect::<Vec<_>>();
    let listed =
        (0..gpus).map(|gpu| json!({"gpu": gpu, "bdf": format!("0000:{}:00.0", bus(gpu)), "links": links(gpu)}));
    format!("{:#}\n", json!(listed.collect::<Vec<_>>()))
}
