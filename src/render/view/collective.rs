//! A collective at each size: one way of running it in full, or several side by side.

use super::curve;
use super::facets::{self, FacetName, Facets};
use super::failures::{self, figure_or_status};
use super::spread::{self, SPARKLINE_TITLE, TimeUnit, TimingLine};
use super::{RowSet, distinct, grouped, parties, paths, rounds};
use crate::model::{CurveSummary, Document, Endpoint, Hop, Op, Route, Row, Test, Timing};
use crate::render::page::{Block, Cell, Kind, Section, TableBuilder, Tone};
use crate::render::text::{counted, joined, or_blank, times};
use crate::units::{self, three_digits};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};

const UNIT: TimeUnit = TimeUnit::MICROSECONDS;
const FASTEST: &str = "▸";

/// A size, and how many times it had been measured before.
type SizeAndRound = (Option<u64>, u32);

/// One way of running the operation: an algorithm, a plan or a library's mode.
struct Variant<'a> {
    name: String,
    rows: Vec<&'a Row>,
    steps: BTreeMap<SizeAndRound, TimingLine<'a>>,
}

impl<'a> Variant<'a> {
    fn new(name: String, rows: Vec<&'a Row>) -> Self {
        let step = |(row, round): (&'a Row, u32)| {
            ((row.key.size_bytes, round), TimingLine::of(row, String::new(), String::new()))
        };
        Self { name, steps: rounds(&rows).into_iter().map(step).collect(), rows }
    }

    /// A cell that is blank unless this step was measured.
    fn cell(&self, step: &SizeAndRound, text: impl Fn(&TimingLine) -> String) -> String {
        or_blank(self.steps.get(step).filter(|line| line.row.result.is_ok()).map(text))
    }

    /// Its time for comparison with other variants. An emulated one has none.
    fn typical_ns(&self, step: &SizeAndRound) -> Option<f64> {
        self.steps.get(step).filter(|line| !line.row.key.spec.is_emulated())?.timing.typical()
    }

    /// The tail of single operations, which the mean of a batch hides.
    fn add_singles(&self, table: &mut TableBuilder<SizeAndRound>, drop_order: u8) {
        let single = |step, pick: fn(Timing) -> Option<f64>| {
            self.cell(step, |line| UNIT.show(line.row.single_ns().and_then(pick)))
        };
        table.figure(drop_order, "single p99", |step| single(step, |timing| timing.p99));
        table.figure(drop_order, "single p99.9", |step| single(step, |timing| timing.p999));
    }

    /// `to_beat` has, for each step that several variants ran, the second best time. A better one is marked.
    fn add_time(&self, table: &mut TableBuilder<SizeAndRound>, to_beat: &BTreeMap<SizeAndRound, f64>) {
        let title = format!("{} {}", spread::typical_name(&self.rows), UNIT.name);
        let cell = |step: &SizeAndRound| {
            let line = self.steps.get(step)?;
            let time = UNIT.show(line.timing.typical());
            let is_fastest = self.typical_ns(step).zip(to_beat.get(step)).is_some_and(|(own, &second)| own < second);
            let cell = if is_fastest { Cell::toned(format!("{FASTEST}{time}"), Tone::Good) } else { time.into() };
            Some(figure_or_status(line.row, cell))
        };
        table.figure(0, &title, |step| cell(step).unwrap_or_default());
    }
}

pub fn sections(document: &Document, rows: &RowSet) -> Vec<Section> {
    let alike = grouped(rows.iter().copied(), |row| {
        (&row.key.parties, row.key.spec.collective().map(|spec| (spec.dtype, spec.reduce, spec.root)))
    });
    alike.iter().map(|rows| section(document, rows)).collect()
}

fn section(document: &Document, rows: &RowSet) -> Section {
    let facets = Facets::of(document, rows).without(FacetName::Size).without(FacetName::Path);
    let two_routes = distinct(rows.iter().filter_map(|row| row.key.route)).len() > 1;
    let name = |row: &Row| {
        let route = or_blank(row.key.route.filter(|_| two_routes).map(|route| format!("{route} route")));
        Some(joined([route, facets.label(row)], ", ")).filter(|name| !name.is_empty()).unwrap_or("default".into())
    };
    let alike = grouped(rows.iter().copied(), |row| (row.key.settings(), row.key.route));
    let variants: Vec<Variant> = alike.into_iter().map(|rows| Variant::new(name(rows[0]), rows)).collect();
    let mut steps = distinct(variants.iter().flat_map(|variant| variant.steps.keys().copied()));
    steps.sort_unstable();
    let mut table = TableBuilder::new(&steps);
    table.key("size", |(size, round)| or_blank(size.map(units::size)) + if *round > 0 { " again" } else { "" });
    match variants.as_slice() {
        [only] => in_full(&mut table, only),
        several => side_by_side(&mut table, several),
    }
    let mut blocks = vec![table.captioned("")];
    let curves: HashMap<_, _> = document.curves.iter().map(|curve| (&curve.case, curve)).collect();
    let curve = |variant: &Variant| curves.get(&variant.rows[0].key.without_size()).copied();
    blocks.extend(
        variants
            .iter()
            .filter(|_| steps.len() > 1)
            .filter_map(|variant| summary(curve(variant), variant, &variants, &steps)),
    );
    let spans_nodes = !rows[0].key.parties.iter().map(Endpoint::node).all_equal();
    if spans_nodes
        && rows[0].test() == Test::Collective(Op::Allreduce)
        && rows.iter().any(|row| row.key.spec.is_by_library())
    {
        let caveat = "busbw assumes a ring; tree and in-switch algorithms can exceed the network's rate";
        blocks.push(Block::Note(caveat.into()));
    }
    if rows.iter().any(|row| row.key.spec.is_emulated()) {
        let caveat = "emulated: switch operations ran as plain loads and stores, which verifies the plan; \
                      its times are compared with nothing";
        blocks.push(Block::Note(caveat.into()));
    }
    blocks.extend(rings(rows));
    blocks.extend(failures::reasons(document, rows));
    blocks.extend(curve::charts(document, &[("", rows)]));
    let ranks = match rows[0].key.parties.known_count() {
        Some(count) => joined([counted(count, "rank"), parties::who(rows[0])], " on "),
        None => "an unknown number of ranks".into(),
    };
    let crossed = joined(distinct(rows.iter().map(|row| paths::path(document, row))), " or ");
    let batching = facets::batching(rows, "operations");
    let mark = if variants.len() > 1 { format!("{FASTEST} marks the fastest") } else { String::new() };
    let algorithm = match &variants[..] {
        [only] => {
            // An algorithm that was asked for by name is among the shared settings.
            let named = or_blank(rows[0].key.spec.collective().and_then(|spec| spec.algo));
            or_blank(algorithms(only).into_iter().exactly_one().ok().filter(|ran| *ran != named))
        }
        _ => String::new(),
    };
    let rates = "rates in GB/s".into();
    let how = [algorithm, facets.shared(), rates, batching, mark, facets::verification(rows)];
    super::measured(super::heading(rows[0].test()), &[ranks, crossed], &how, blocks)
}

fn rate(gb_per_s: Option<f64>) -> String {
    or_blank(gb_per_s.map(three_digits))
}

fn algorithm(line: &TimingLine) -> String {
    or_blank(line.row.details.algorithm.as_ref())
}

fn in_full(table: &mut TableBuilder<SizeAndRound>, variant: &Variant) {
    let slowest = |line: &TimingLine| {
        let details = &line.row.details;
        let lag = or_blank(details.slowest_lag_ns.map(|ns| format!("(+{})", units::time(ns))));
        joined([or_blank(details.slowest_rank), lag], " ")
    };
    table.figure(9, "min", |step| variant.cell(step, |line| UNIT.show(line.timing.min)));
    variant.add_time(table, &BTreeMap::new());
    table.figure(7, "p90", |step| variant.cell(step, |line| UNIT.show(line.timing.p90)));
    table.figure(0, "p99", |step| variant.cell(step, |line| UNIT.show(line.timing.p99)));
    table.figure(8, "max", |step| variant.cell(step, |line| UNIT.show(line.timing.max)));
    variant.add_singles(table, 1);
    table.add(Kind::Bars, 2, SPARKLINE_TITLE, |step| variant.cell(step, |line| line.sparkline()));
    table.figure(0, "algbw", |step| variant.cell(step, |line| rate(line.row.gb_per_s())));
    table.figure(0, "busbw", |step| variant.cell(step, |line| rate(line.row.bus_gb_per_s())));
    if algorithms(variant).len() > 1 {
        table.word(1, "algorithm", |step| variant.cell(step, algorithm));
    }
    if !variant.rows.iter().filter(|row| row.result.is_ok()).map(|row| row.is_verified()).all_equal() {
        table.word(3, "verified", |step| {
            variant.cell(step, |line| if line.row.is_verified() { "yes" } else { "no" }.into())
        });
    }
    table.figure(4, "enqueue µs", |step| variant.cell(step, |line| UNIT.show(line.row.details.enqueue_ns)));
    table.word(5, "slowest rank", |step| variant.cell(step, slowest));
    if !variant.steps.values().filter_map(|line| line.timing.batch).all_equal() {
        table.figure(10, "batch", |step| variant.cell(step, |line| or_blank(line.timing.batch)));
    }
}

fn side_by_side(table: &mut TableBuilder<SizeAndRound>, variants: &[Variant]) {
    let first = &variants[0];
    let all = variants.iter().flat_map(|it| it.steps.keys().filter_map(|step| Some((*step, it.typical_ns(step)?))));
    let second_best = |(step, times): (_, Vec<f64>)| Some((step, times.into_iter().sorted_by(f64::total_cmp).nth(1)?));
    let to_beat = all.into_group_map().into_iter().filter_map(second_best).collect();
    for (index, variant) in variants.iter().enumerate() {
        table.under(&variant.name);
        variant.add_time(table, &to_beat);
        table.figure(2, "p99", |step| variant.cell(step, |line| UNIT.show(line.timing.p99)));
        variant.add_singles(table, 6);
        table.add(Kind::Bars, 4, SPARKLINE_TITLE, |step| variant.cell(step, |line| line.sparkline()));
        table.figure(5, "algbw", |step| variant.cell(step, |line| rate(line.row.gb_per_s())));
        table.figure(1, "busbw", |step| variant.cell(step, |line| rate(line.row.bus_gb_per_s())));
        if algorithms(variant).len() > 1 {
            table.word(3, "algorithm", |step| variant.cell(step, algorithm));
        }
        if index > 0 {
            table.figure(0, "ratio", |step| or_blank(ratio(variant, first, step).map(times)));
        }
    }
}

/// Each ring that ran: its order, and the hops that went through host memory.
fn rings(rows: &RowSet) -> Vec<Block> {
    let describe = |row: &&Row| {
        let hops = row.details.hops.as_ref()?;
        let name = |rank: usize| or_blank(row.key.parties.get(rank));
        let arrow = |hop: &Hop| if hop.route == Route::Host { "→ host →" } else { "→" };
        let path = hops.iter().map(|hop| format!(" {} {}", arrow(hop), name(hop.to)));
        Some(name(hops.first()?.from) + &path.collect::<String>())
    };
    let item = |path| Block::item(Cell::toned("ring", Tone::Plain), path);
    distinct(rows.iter().filter_map(describe)).into_iter().map(item).collect()
}

fn algorithms(variant: &Variant) -> Vec<String> {
    distinct(variant.rows.iter().filter_map(|row| row.details.algorithm.clone()))
}

fn ratio(variant: &Variant, first: &Variant, step: &SizeAndRound) -> Option<f64> {
    Some(variant.typical_ns(step)? / first.typical_ns(step)?).filter(|ratio| ratio.is_normal())
}

fn summary(curve: Option<&CurveSummary>, variant: &Variant, all: &[Variant], steps: &[SizeAndRound]) -> Option<Block> {
    let mut parts = curve.map(CurveSummary::phrases).unwrap_or_default();
    if all.len() == 1 {
        return (!parts.is_empty()).then(|| Block::item(Cell::toned("summary", Tone::Plain), parts.join("; ")));
    }
    if let [only] = algorithms(variant).as_slice()
        && !variant.name.contains(only)
    {
        parts.insert(0, only.clone());
    }
    let first = &all[0];
    let ratios = || steps.iter().filter_map(|step| ratio(variant, first, step));
    if let Some((least, most)) = ratios().reduce(f64::min).zip(ratios().reduce(f64::max))
        && !std::ptr::eq(variant, first)
    {
        let range = distinct([least, most].map(times)).join(" to ");
        parts.push(format!("ratio: takes {range} as long as {}", first.name));
    }
    (!parts.is_empty()).then(|| Block::item(variant.name.clone().into(), parts.join("; ")))
}
