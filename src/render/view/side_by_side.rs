//! Several results: the headline table, and then their curves, distributions and topologies as pictures.

use super::{graph, headline};
use crate::model::{Caveat, DataPath, Document, Headline, SideBySide, Subject, Sweep};
use crate::render::page::Tone;
use crate::render::page::{
    Block, Cell, Curve, Curves, Distribution, Distributions, Drawing, Page, Section, SeriesColor, XAxis,
};
use crate::render::text::{joined, or_blank};
use itertools::{Itertools, izip};

/// `documents` are those of its columns.
pub fn page(sides: &SideBySide, documents: &[Document]) -> Page {
    let headline = &sides.headline;
    let columns = &headline.columns;
    let mut blocks = headline::blocks(headline);
    blocks.extend(columns.iter().filter_map(|column| {
        Some(Block::item(Cell::toned(&column.name, Tone::Doubtful), column.trouble.as_ref()?.to_string()))
    }));
    let origins =
        izip!(columns, documents).map(|(column, it)| Block::item(column.name.clone().into(), super::origin(it)));
    let topologies = izip!(columns, documents)
        .filter_map(|(column, document)| graph::of(document, &format!("{}: {}", column.name, headline::gpus(column))));
    let pictures = [
        Section::new("By size", "", sides.sweeps.iter().filter_map(|sweep| curves(headline, sweep)).collect()),
        Section::new("Latency", "the samples of all pairs together", latencies(sides).into_iter().collect()),
        Section::new("Topologies", "", topologies.collect()),
        Section::new("Measured", "", vec![Block::NotOnScreen(origins.collect())]),
    ];
    let table = Section::new("Figures", headline::MEANING, blocks);
    Page {
        origin: format!("{} results side by side · a ratio is to {}", columns.len(), columns[0].name),
        sections: [table].into_iter().chain(pictures.into_iter().filter(|it| !it.blocks.is_empty())).collect(),
        findings: None,
        coverage: String::new(),
        verdict: None,
        summary: columns.iter().map(|column| &column.name).join(" · "),
    }
}

fn label(name: &str, data_path: Option<DataPath>, caveats: &[Caveat]) -> String {
    joined([name, &joined([or_blank(data_path), caveats.iter().join("; ")], "; ")], ": ")
}

fn curves(headline: &Headline, sweep: &Sweep) -> Option<Block> {
    let subject = match sweep.subject {
        Subject::Latency => "Latency".into(),
        Subject::Pairs => "Pair bandwidth".into(),
        Subject::AllToAll | Subject::AllToAllPairs => "All-to-all, per GPU".into(),
        Subject::FromHost => "Host to GPU".into(),
        Subject::ToHost => "GPU to host".into(),
        Subject::Collective(op) => super::heading(crate::model::Test::Collective(op)),
    };
    let (figure, divisor) = match sweep.subject {
        _ if sweep.is_time => ("time in µs", 1e3),
        Subject::Collective(_) => ("busbw in GB/s", 1.0),
        _ => ("GB/s", 1.0),
    };
    let series = izip!(0.., &headline.columns, &sweep.curves).filter_map(|(at, column, curve)| {
        let curve = curve.as_ref()?;
        let points = curve.points.iter().map(|&(size, figure)| (size as f64, figure / divisor)).collect();
        Some(Curve {
            label: label(&column.name, curve.data_path, &curve.caveats),
            series_color: SeriesColor::Fixed(at),
            points,
        })
    });
    let title = format!("{subject}: {figure}");
    Curves { title, x_axis: XAxis::Size, logarithmic: sweep.is_time, series: series.collect() }.drawable()
}

fn latencies(sides: &SideBySide) -> Option<Block> {
    let series = izip!(0.., &sides.headline.columns, &sides.latencies).filter_map(|(at, column, latency)| {
        let latency = latency.as_ref()?;
        let label = label(&column.name, latency.data_path, &latency.caveats);
        Some(Distribution { label, series_color: SeriesColor::Fixed(at), merged: latency.merged.clone() })
    });
    let series = series.collect_vec();
    (!series.is_empty()).then_some(Block::Distributions(Distributions { series, drawing: Drawing::Overlaid }))
}
