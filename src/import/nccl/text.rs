//! The log that the programs print. One file may hold several runs, and any part of each.

use super::collective::Inference;
use super::ranks::ListedRank;
use super::{Options, Run, Sizes, failure, is_amd_gpu, library_version, pieces, table};
use crate::import::paste::Line;
use crate::import::runs::{self, Runs};
use crate::import::{gpus, pattern};
use crate::model::{Document, Vendor};
use std::collections::BTreeSet;

/// The parts of a run's output, in the order in which they are printed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Part {
    Version,
    Banner,
    Options,
    Rank,
    Header,
    Row,
    Bounds,
    Average,
    Conclusion,
}

fn part(line: &Line) -> Option<Part> {
    // These are searched for anywhere in the line: a killed run leaves its last line unfinished, and the next run
    // continues it.
    let opening = pattern!(r"(?-u)(^|# ?)([nr]ccl-tests version |Collective test starting|nThread \d)");
    match opening.find(&line.text).map(|found| found.as_str()) {
        Some(text) if text.contains("version") => return Some(Part::Version),
        Some(text) if text.contains("starting") => return Some(Part::Banner),
        Some(_) => return Some(Part::Options),
        None => {}
    }
    match line.text.trim_start_matches(['#', ' ']) {
        _ if pieces::starts_row(&line.text) => Some(Part::Row),
        text if text.starts_with("size") => table::is_header(line).then_some(Part::Header),
        text if text.starts_with("Rank ") => read_rank(line).map(|_| Part::Rank),
        text if text.starts_with("Out of bounds values :") => Some(Part::Bounds),
        text if text.starts_with("Avg bus bandwidth :") => Some(Part::Average),
        text if text.starts_with("Collective test concluded") => Some(Part::Conclusion),
        _ => ["# nccl-tests version ", "# Collective test starting", "# nThread "]
            .iter()
            .any(|text| line.is_cut_from(text) && !line.is_cut_from("# Collective test concluded"))
            .then_some(Part::Version),
    }
}

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    let parts: Vec<_> = lines.iter().map(part).collect();
    let identifies_tool = |(line, part): (&Line, &Option<Part>)| match part {
        Some(Part::Banner | Part::Options | Part::Header) => true,
        Some(Part::Row) => line.words().len() >= 11,
        _ => false,
    };
    if !lines.iter().zip(&parts).any(identifies_tool) {
        return Ok(None);
    }
    if let Some(line) = lines.iter().find(|line| line.text.starts_with("# Measured by p2pbench")) {
        return Err(line.error("this is p2pbench's imitation of nccl-tests, which omits the method; give its JSON"));
    }
    let is_amd = |(line, part): (&Line, &Option<Part>)| {
        pattern!(r"rccl-tests: |^RCCL version").is_match(&line.text)
            || *part == Some(Part::Rank) && is_amd_gpu(&line.text)
    };
    let vendor = if lines.iter().zip(&parts).any(is_amd) { Vendor::Hip } else { Vendor::Cuda };
    let mut runs = Runs::default();
    for run in runs::ranges(lines.len(), |start| length_of_run(&lines[start..], &parts[start..])) {
        read_run(&lines[run.clone()], &parts[run])?.add_to(&mut runs, vendor)?;
    }
    runs.into_document().map(Some)
}

/// How many lines belong to the first run. The next run starts at a part that is out of order, or at the command line
/// above that part.
fn length_of_run(lines: &[Line], parts: &[Option<Part>]) -> usize {
    let mut last: Option<(usize, Part)> = None;
    let mut has_header = false;
    for (at, part) in parts.iter().enumerate().filter_map(|(at, part)| Some((at, (*part)?))) {
        has_header |= part == Part::Header;
        let Some((last_at, last_part)) = last.replace((at, part)) else { continue };
        let first_number = |at: usize| lines[at].text.split(' ').find_map(|word| word.parse::<u64>().ok());
        let is_next = match part {
            // A script may print the footer again, as its summary.
            Part::Bounds | Part::Average | Part::Conclusion => false,
            _ if part != last_part => part < last_part,
            Part::Rank => first_number(at) <= first_number(last_at),
            // Under a header the sizes start again for each type, operation and cycle.
            Part::Row => first_number(at) < first_number(last_at) && (!has_header || lines[last_at + 1].is_ellipsis()),
            _ => true,
        };
        if is_next {
            let is_command = |&at: &usize| program(&lines[at]).is_some() && failure(&lines[at].text).is_none();
            return (last_at + 1..at).rfind(is_command).unwrap_or(at);
        }
    }
    lines.len()
}

fn program(line: &Line) -> Option<&str> {
    Some(pattern!(r"(?-u)\b[a-z_]+_perf").find(&line.text)?.as_str())
}

fn read_run(lines: &[Line], parts: &[Option<Part>]) -> Result<Run, String> {
    let from = |least: Part| parts.iter().position(|part| *part >= Some(least)).unwrap_or(lines.len());
    let (above, below) = lines.split_at(from(Part::Header));
    let (body, footer) = below.split_at(from(Part::Bounds) - above.len());
    let own = || lines.iter().zip(parts).filter_map(|(line, part)| part.map(|part| (line, part)));
    let conclusion = own().find(|(line, part)| *part == Part::Conclusion && !line.may_be_cut).map(|(line, _)| line);
    let mut run = Run {
        first_line: own().next().map_or(0, |(line, _)| line.number),
        last_line: own().next_back().map_or(0, |(line, _)| line.number),
        program: conclusion.into_iter().chain(above.iter().rev()).find_map(program).map(String::from),
        options: read_options(above),
        errors: lines.iter().find_map(|line| failure(&line.text)).map(String::from).into_iter().collect(),
        ..Run::default()
    };
    read_versions(&mut run, lines);
    for line in above {
        if let Some(rank) = read_rank(line).filter(|_| !line.may_be_cut) {
            run.ranks.push(rank).map_err(|cause| line.error(cause))?;
        }
        run.ranks.may_go_on |= line.is_ellipsis() || line.text.starts_with("# Rank") && line.text.ends_with("...");
    }
    run.ranks.may_go_on |= below.is_empty();
    let logged = above.iter().filter_map(|line| pattern!(r"^[\w.-]+:[0-9]+:[0-9]+ \[").find(&line.text));
    let logged = logged.filter_map(|start| start.as_str().split(':').next());
    let hosts: BTreeSet<_> = run.ranks.listed.iter().map(|rank| &*rank.host).chain(logged).collect();
    let table = table::read(body, &hosts)?;
    run.rows = table.rows;
    run.gap_line = table.gap_line;
    drop_cut_first_row(&mut run);
    read_footer(&mut run, footer);
    Ok(run)
}

/// A file that starts with a row may have lost the first digits of its size. Drops that row unless other rows confirm
/// it.
fn drop_cut_first_row(run: &mut Run) {
    if run.rows.first().is_some_and(|row| row.line == 1)
        && (run.rows.len() == 1 || Inference::of(run, &run.rows).is_err())
    {
        run.rows.remove(0);
    }
}

fn read_footer(run: &mut Run, footer: &[Line]) {
    for text in footer.iter().map(|line| line.text.trim_start_matches(['#', ' '])) {
        run.has_footer |= pattern!(r"^Avg bus bandwidth ?: ?\S").is_match(text);
        run.is_within_bounds |= text.starts_with("Out of bounds values : 0 OK");
        if pattern!(r"^(Out of bounds values ?: ?[1-9]|(Out of bounds values|Avg bus bandwidth).* F)").is_match(text) {
            run.errors.push(format!("{text:.200}"));
        }
    }
    let warning = footer.iter().find_map(|line| line.text.strip_prefix("# error: "));
    run.warning = warning.map(|warning| format!("{warning:.200}"));
}

fn read_rank(line: &Line) -> Option<ListedRank> {
    let rank = pattern!(
        r"^(?:# ?)?Rank ([0-9]+) (?:Group ([0-9]+) )?(?:Pid \S+ )?on (\S+) device ([0-9]+) \[([^\]]*)\] ?(.*)"
    );
    let found = rank.captures(&line.text)?;
    Some(ListedRank {
        number: found[1].parse().ok()?,
        group: found.get(2).map_or(Some(0), |group| group.as_str().parse().ok())?,
        host: found[3].into(),
        index: found[4].parse().ok()?,
        address: gpus::pci_address(&found[5]),
        name: found[6].into(),
    })
}

fn read_options(above: &[Line]) -> Option<Options> {
    let line = above.iter().find(|line| part(line) == Some(Part::Options))?;
    let number_in = |line: &Line, words: &str| -> Option<u64> {
        line.text.split_once(words)?.1.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
    };
    let number = |words| number_in(line, words);
    let sizes = || {
        let reduced = above.iter().find_map(|line| number_in(line, "Reducing maxBytes to "));
        let most = reduced.or(number("maxBytes "))?;
        Some(Sizes {
            least: number("minBytes ")?,
            most,
            step: number("step: ")?,
            is_factor: line.text.contains("(factor)"),
        })
    };
    Some(Options {
        ranks_per_process: number("nThread ").unwrap_or(1).saturating_mul(number("nGpus ").unwrap_or(1)) as usize,
        sizes: sizes(),
        aggregated: number("agg iters: ").unwrap_or(1),
        is_graph: number("graph: ").unwrap_or(0) > 0,
        is_blocking: above.iter().any(|line| line.text.contains("Blocking Enabled")),
    })
}

fn read_versions(run: &mut Run, lines: &[Line]) {
    let names_one = |line: &&Line| !line.may_be_cut && pattern!("(?i-u)ccl(-tests:?)? version").is_match(&line.text);
    for line in lines.iter().filter(names_one) {
        if let Some(found) = pattern!(r"(?:[nr]ccl-tests version|rccl-tests: Version) (\S+)").captures(&line.text) {
            run.version = Some(found[1].into());
        }
        if let Some(code) = pattern!(r"ccl-library=([0-9]{5})\b").captures(&line.text) {
            run.library_version = Some(library_version(code[1].parse().expect("five digits fit")));
        } else if let Some(found) = pattern!(r"[NR]CCL version (?:: )?([0-9]+\.[0-9]+\.[0-9]+)").captures(&line.text) {
            run.library_version = Some(found[1].into());
        }
    }
}
