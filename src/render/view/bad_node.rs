//! One node of a fleet, with all that its vendor will ask for.

use super::facets::{class_labels, phrases};
use super::failures::status_cell;
use super::{grouped, matrix};
use crate::model::{Device, Evidence, FleetNode, NodeFigure, PairFigure, PairMatrix, Test};
use crate::render::page::{Block, Cell, Kind, Section, TableBuilder, Tone};
use crate::render::text::{joined, or_blank};
use crate::units::{self, three_digits};
use itertools::Itertools;

type Fact = (&'static str, fn(&Device) -> &Option<String>);

const IDENTITY: [Fact; 4] = [
    ("PCI address", |gpu| &gpu.pci),
    ("serial number", |gpu| &gpu.serial),
    ("VBIOS", |gpu| &gpu.vbios),
    ("UUID", |gpu| &gpu.uuid),
];

pub fn section(node: &FleetNode) -> Option<Section> {
    let evidence = node.evidence.as_ref()?;
    let problems =
        node.problems.iter().map(|it| Block::item(Cell::toned(it.verdict(), it.verdict().into()), it.to_string()));
    // On a screen, the list of nodes says the same just below.
    let mut blocks = vec![Block::NotOnScreen(problems.collect())];
    if !evidence.missing_gpus.is_empty() {
        blocks.push(Block::item(Cell::toned("missing GPU", Tone::Bad), evidence.missing_gpus.join(", ")));
    }
    blocks.extend(gpus(evidence));
    blocks.extend(grouped(&evidence.figures, |figure| figure.case.test).iter().map(|alike| figures(alike)));
    blocks.extend(evidence.matrix.iter().flat_map(|pairs| pair_matrix(evidence, pairs)));
    let drivers = evidence.drivers.iter().map(|(name, version)| format!("{name} {version}"));
    Some(Section::new(&node.name, joined([or_blank(node.started.as_ref())].into_iter().chain(drivers), " · "), blocks))
}

fn read(fact: &Option<String>) -> Cell {
    fact.clone().map_or(Cell::toned("not read", Tone::Faint), Cell::from)
}

/// Lists the suspect GPUs, or all GPUs if none stands out.
fn gpus(evidence: &Evidence) -> Option<Block> {
    let is_listed = |gpu: &&Device| evidence.suspects.is_empty() || evidence.suspects.contains(&gpu.id);
    let listed = evidence.gpus.iter().filter(is_listed).collect_vec();
    let models = listed.iter().map(|gpu| &gpu.name).unique().join(", ");
    let caption = joined([if evidence.suspects.is_empty() { "its GPUs" } else { "suspect GPUs" }, &models], " · ");
    let mut table = TableBuilder::new(&listed);
    table.key("", |gpu| gpu.id.to_string());
    for (title, fact) in IDENTITY {
        table.word(0, title, |gpu| read(fact(gpu)));
    }
    let item = |gpu: &&Device| {
        let facts = IDENTITY.iter().map(|(title, fact)| format!("{title} {}", read(fact(gpu)).text)).join(", ");
        Block::item(gpu.id.to_string().into(), facts)
    };
    let list = [Block::Note(caption.clone())].into_iter().chain(listed.iter().map(item)).collect();
    (!listed.is_empty()).then(|| Block::FirstThatFits(vec![vec![table.captioned(caption)], list]))
}

fn share(own: f64, fleet: Option<f64>) -> String {
    or_blank(fleet.filter(|&fleet| fleet > 0.0).map(|fleet| format!("{:.0}%", 100.0 * own / fleet)))
}

fn figures(alike: &[&NodeFigure]) -> Block {
    let (shared, labels) = class_labels(&alike.iter().map(|figure| &figure.case).collect_vec());
    let lines = labels.into_iter().zip(alike.iter().copied()).collect_vec();
    let tone = |figure: &NodeFigure| if figure.lags { Tone::Bad } else { Tone::Plain };
    let mut table = TableBuilder::new(&lines);
    table.add(Kind::Prose, 0, "", |(label, _)| label.clone());
    table.figure(0, "its worst", |(_, it)| Cell::toned(it.metric.text(it.worst), tone(it)));
    table.figure(1, "its median", |(_, it)| it.metric.text(it.median));
    table.figure(0, "fleet median", |(_, it)| or_blank(it.fleet_median.map(|median| it.metric.text(median))));
    table.word(0, "", |(_, it)| Cell::toned(if it.lags { "slow" } else { "" }, Tone::Bad));
    table.captioned(shared)
}

fn pair_matrix(evidence: &Evidence, all: &PairMatrix) -> Vec<Block> {
    let size = or_blank(all.size_bytes.map(units::size));
    let caption = joined(["GB/s".into(), size].into_iter().chain(phrases(Test::Bandwidth, &all.settings)), " · ");
    let grid = |with_shares: bool| {
        let cell = |pair: &PairFigure| match (pair.failure, pair.gb_per_s) {
            (Some(status), _) => status_cell(status),
            (None, rate) => {
                let aside = or_blank(rate.filter(|_| with_shares).map(|rate| share(rate, pair.fleet_gb_per_s)));
                Cell { aside, ..matrix::marked(pair.lags, or_blank(rate.map(three_digits))) }
            }
        };
        let cells = all.pairs.iter().map(|pair| ((&pair.from, &pair.to), cell(pair))).collect();
        let has_shares = with_shares && all.pairs.iter().any(|pair| pair.fleet_gb_per_s.is_some());
        let meanings = [
            has_shares.then(|| ("100%".into(), "the fleet's median for that pair".into())),
            all.pairs.iter().any(|pair| pair.lags).then(|| (matrix::LAG_MARK.into(), "slower than the fleet".into())),
        ];
        let grid = matrix::grid(&evidence.gpus, caption.clone(), &cells);
        [grid].into_iter().chain(matrix::legend(meanings.into_iter().flatten())).collect()
    };
    vec![Block::FirstThatFits(vec![grid(true), grid(false)])]
}
