//! An execution plan that passed validation.

use crate::model::{PlanSummary, Verdict};
use crate::render::page::{Block, Kind, Page, Section, TableBuilder};
use crate::render::text::{counted, joined, or_blank};
use crate::units;

pub fn page(plan: &PlanSummary) -> Page {
    let about = [
        plan.collective.to_string(),
        counted(plan.ranks.len(), "rank"),
        or_blank(plan.reduce),
        (if plan.in_place { "in place" } else { "out of place" }).into(),
        (if plan.packets { "packets" } else { "" }).into(),
        format!("{} to a block", counted(plan.threads_per_block as usize, "thread")),
    ];
    let operations = plan.operations.iter().map(|(name, count)| format!("{count} {name}"));
    let up_to = plan.max_size_bytes.map(|bytes| format!(" up to {bytes} B"));
    let blocks = vec![
        ranks(plan),
        Block::Note("sends, reads and scratch are multiples of the size; packets count with their flags".into()),
        Block::Note(format!("operations: {}", joined(operations, ", "))),
        Block::Note(format!(
            "sizes: multiples of {} B, from {} B{}",
            plan.size_step_bytes,
            plan.min_size_bytes,
            or_blank(up_to)
        )),
    ];
    let checked = joined(plan.checked_sizes_bytes.iter().map(|&bytes| units::size(bytes)), " and ");
    Page {
        origin: "MSCCL++ execution plan".into(),
        sections: vec![Section::new(&plan.name, joined(about, " · "), blocks)],
        findings: None,
        coverage: "nothing ran; sweep --plan verifies what the plan computes".into(),
        verdict: Some(Verdict::Pass),
        summary: format!("the plan is valid: its ids and bounds hold, and no wait can block forever at {checked}"),
    }
}

fn ranks(plan: &PlanSummary) -> Block {
    let times = |multiple: f64| format!("{}×", (multiple * 1000.0).round() / 1000.0);
    let mut table = TableBuilder::new(&plan.ranks);
    table.key("rank", |rank| rank.rank.to_string());
    table.figure(0, "blocks", |rank| rank.blocks.to_string());
    table.figure(0, "operations", |rank| rank.operations.to_string());
    table.figure(0, "sends", |rank| times(rank.writes_to_peers));
    table.figure(0, "reads", |rank| times(rank.reads_from_peers));
    table.figure(0, "scratch", |rank| times(rank.scratch));
    table.add(Kind::Prose, 1, "peers", |rank| joined(rank.peers.iter().map(usize::to_string), " "));
    table.captioned("")
}
