//! Error counters and sensors: what rose, and what could not be read.

use super::{distinct, parties};
use crate::model::{Counter, Document, FabricState, Health};
use crate::render::page::{Block, Kind, Section, TableBuilder};
use crate::render::text::{joined, or_blank};
use itertools::Itertools;

fn risen(health: &Health) -> String {
    health.counts().filter(|(_, count)| count.rise > 0).map(|(counter, count)| count.rise_in_words(counter)).join(", ")
}

fn throttling(health: &Health) -> String {
    health.throttling.iter().flatten().join(", ")
}

fn unread(health: &Health) -> Vec<String> {
    let counters = health.counters.iter().filter(|(_, count)| count.is_none()).map(|(counter, _)| plural(*counter));
    let sensors = [(health.temperature_c.is_none(), "temperature"), (health.throttling.is_none(), "throttling")];
    counters.chain(sensors.into_iter().filter(|(is_unread, _)| *is_unread).map(|(_, name)| name.into())).collect()
}

fn plural(counter: Counter) -> String {
    format!("{counter}s")
}

/// A table only of the GPUs that have something to show.
pub fn section(document: &Document) -> Option<Section> {
    let all = &document.health;
    let mut blocks = Vec::new();
    let eventful: Vec<_> = all.iter().filter(|gpu| !risen(gpu).is_empty() || !throttling(gpu).is_empty()).collect();
    if !eventful.is_empty() {
        let mut table = TableBuilder::new(&eventful);
        table.key("", |gpu| gpu.device.to_string());
        table.figure(1, "°C", |gpu| or_blank(gpu.temperature_c));
        table.word(0, "throttled by", |gpu| throttling(gpu));
        table.add(Kind::Prose, 0, "during the run", |gpu| risen(gpu));
        blocks.push(table.captioned(""));
    }
    let rose = |counter| all.iter().flat_map(Health::counts).any(|(own, count)| own == counter && count.rise > 0);
    let level =
        distinct(all.iter().flat_map(Health::counts).map(|(counter, _)| counter)).into_iter().filter(|&it| !rose(it));
    let level = level.map(plural).join(", ");
    blocks.extend((!level.is_empty()).then(|| Block::Note(format!("no new {level}"))));
    let gaps = all.iter().map(|gpu| (unread(gpu).join(", "), &gpu.device)).filter(|(what, _)| !what.is_empty());
    for (what, gpus) in gaps.into_group_map().into_iter().sorted() {
        let on = if gpus.len() < all.len() { format!(" on {}", parties::device_list(gpus)) } else { String::new() };
        blocks.push(Block::Note(format!("could not be read{on}: {what}")));
    }
    let hottest = all.iter().filter_map(|gpu| gpu.temperature_c).max().map(|degrees| format!("at most {degrees} °C"));
    let fabric = all.iter().filter_map(|gpu| gpu.fabric).max().filter(|&state| state != FabricState::Unused);
    let slowest = all.iter().filter_map(|gpu| gpu.pcie_generation_under_load).minmax().into_option();
    let pcie = slowest.map(|(least, most)| format!("PCIe gen{} under load", [least, most].iter().dedup().join(" to ")));
    let about = [or_blank(hottest), or_blank(pcie), or_blank(fabric.map(|state| format!("fabric {state}")))];
    (!all.is_empty()).then(|| Section::new("Health", joined(about, " · "), blocks))
}
