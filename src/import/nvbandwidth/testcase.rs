//! What each of nvbandwidth's tests measures. Its name decides: the arrows in its headings often oppose the data.

use super::{Grid, Part, TOOL, width};
use crate::model::{
    Access, BandwidthSpec, CaseKey, Device, Endpoint, Engine, Figures, LatencySpec, Pattern, Route, Row, Spec, Timing,
};
use std::collections::HashSet;

/// The way that the data goes, for the cell in a row and a column.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    RowToColumn,
    ColumnToRow,
    HostToColumn,
    ColumnToHost,
    OthersToColumn,
    ColumnToOthers,
    WithinColumn,
}

#[derive(Clone, Copy)]
pub struct Testcase {
    direction: Direction,
    /// `None` for a test of latency.
    copy: Option<BandwidthSpec>,
    is_multinode: bool,
}

impl Testcase {
    pub fn named(name: &str) -> Option<Self> {
        use {Access::*, Direction::*};
        let is_multinode = name.starts_with("multinode_");
        let name = name.trim_start_matches("multinode_");
        let (name, engine) = match name.rsplit_once('_')? {
            (name, "ce" | "copy") => (name, Engine::Copy),
            (name, "sm") => (name, Engine::Kernel),
            _ => return None,
        };
        let (direction, pattern, access) = match &*name.replace("_bidirectional", "").replace("_memcpy", "") {
            "host_to_device" => (HostToColumn, Some(Pattern::Host), Read),
            "device_to_host" => (ColumnToHost, Some(Pattern::Host), Write),
            "host_to_all" => (HostToColumn, Some(Pattern::HostAll), Read),
            "all_to_host" => (ColumnToHost, Some(Pattern::HostAll), Write),
            "device_to_device_read" => (ColumnToRow, Some(Pattern::Pairs), Read),
            "device_to_device_write" => (RowToColumn, Some(Pattern::Pairs), Write),
            "all_to_one_write" | "device_to_device_all_to_one_write" => {
                (OthersToColumn, Some(Pattern::AllToOne), Write)
            }
            "one_to_all_write" => (ColumnToOthers, Some(Pattern::OneToAll), Write),
            // The tool names these for who reads from whom, and the document for where the data goes.
            "all_to_one_read" | "device_to_device_all_from_one_read" => (ColumnToOthers, Some(Pattern::OneToAll), Read),
            "one_to_all_read" => (OthersToColumn, Some(Pattern::AllToOne), Read),
            "device_local" => (WithinColumn, Some(Pattern::Within), Write),
            "host_device_latency" => (ColumnToHost, None, Read),
            "device_to_device_latency" => (RowToColumn, None, Read),
            _ => return None,
        };
        let copy = pattern.map(|pattern| BandwidthSpec {
            engine: Some(engine),
            pattern: Some(pattern),
            access: Some(access),
            both_ways: name.contains("bidirectional").then_some(true),
            summed: matches!(direction, OthersToColumn | ColumnToOthers),
        });
        Some(Self { direction, copy, is_multinode })
    }

    pub fn is_between_pairs(&self) -> bool {
        matches!(self.direction, Direction::RowToColumn | Direction::ColumnToRow)
    }

    pub fn is_two_way_pair(&self) -> bool {
        self.is_between_pairs() && self.copy.is_some_and(|copy| copy.both_ways.is_some())
    }

    pub fn rows(&self, grids: &[(Part, Grid)], devices: &[Device]) -> Result<Vec<Row>, String> {
        let summed = Self { copy: self.copy.map(|copy| BandwidthSpec { summed: true, ..copy }), ..*self };
        // On one node even the write test has the column's GPU send first.
        let [one_way, other_way] = match self.direction {
            Direction::RowToColumn if self.is_multinode => [Direction::RowToColumn, Direction::ColumnToRow],
            _ => [Direction::ColumnToRow, Direction::RowToColumn],
        };
        let mut rows = Vec::new();
        // Each half of the two matrices has both directions of every pair. In 0.10 the lower is only a mirror, so it
        // cannot stand in for a matrix that is missing.
        let has_all_three = grids.len() == 3 && grids.iter().all(|(_, grid)| grid.len() == grids[0].1.len());
        for is_upper in [true, false].into_iter().filter(|&is_upper| is_upper || has_all_three) {
            for (part, grid) in grids {
                let direction = match part {
                    Part::OneWay => one_way,
                    Part::OtherWay => other_way,
                    Part::Only | Part::Total => continue,
                };
                rows.extend(Self { direction, ..*self }.cells(&half(grid, is_upper), devices)?);
            }
        }
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(row.key.parties.clone()));
        // Before 0.6 the kernel tests printed only the sum, and the copy engine's only one direction.
        let prints_only_the_sum =
            self.is_two_way_pair() && self.copy.and_then(|copy| copy.engine) == Some(Engine::Kernel);
        for (part, grid) in grids {
            match part {
                Part::Only if !prints_only_the_sum => rows.extend(self.cells(grid, devices)?),
                Part::Only | Part::Total => rows.extend(summed.cells(grid, devices)?),
                Part::OneWay | Part::OtherWay => {}
            }
        }
        Ok(rows)
    }

    fn cells(&self, grid: &Grid, devices: &[Device]) -> Result<Vec<Row>, String> {
        if width(grid) != devices.len() {
            return Err(format!("{} columns for {} devices", width(grid), devices.len()));
        }
        let row_count = if self.is_between_pairs() { devices.len() } else { 1 };
        let mut rows = Vec::new();
        for (row, cells) in grid {
            if *row >= row_count {
                return Err(format!("this test has no row {row}"));
            }
            // Early releases print 0.00 for a pair that they left out.
            let measured = cells.iter().enumerate().filter_map(|(column, &cell)| Some((column, cell?)));
            let measured = measured.filter(|&(_, figure)| figure > 0.0);
            rows.extend(
                measured.map(|(column, figure)| self.row(&devices[*row].id, &devices[column].id, devices, figure)),
            );
        }
        Ok(rows)
    }

    fn row(&self, row: &Endpoint, column: &Endpoint, devices: &[Device], figure: f64) -> Row {
        let others = devices.iter().map(|device| &device.id).filter(|&id| id != column);
        let (ids, route) = match self.direction {
            Direction::RowToColumn | Direction::ColumnToRow if row == column => (vec![row, row], Route::Local),
            Direction::RowToColumn => (vec![row, column], Route::Peer),
            Direction::ColumnToRow => (vec![column, row], Route::Peer),
            Direction::HostToColumn => (vec![&Endpoint::HostMemory, column], Route::Host),
            Direction::ColumnToHost => (vec![column, &Endpoint::HostMemory], Route::Host),
            Direction::OthersToColumn => (others.chain([column]).collect(), Route::Peer),
            Direction::ColumnToOthers => ([column].into_iter().chain(others).collect(), Route::Peer),
            Direction::WithinColumn => (vec![column, column], Route::Local),
        };
        let (spec, figures) = match self.copy {
            Some(copy) => (Spec::Bandwidth(copy), Figures { gb_per_s: Some(figure), ..Figures::default() }),
            None => (
                Spec::Latency(LatencySpec { is_read: true, ..LatencySpec::default() }),
                Figures { time_ns: Some(Timing::only_mean(figure)), ..Figures::default() },
            ),
        };
        let key = CaseKey::new(spec, ids.into_iter().cloned().collect(), Some(route), None);
        Row::new(CaseKey { method: Some(TOOL.into()), ..key }, Ok(figures))
    }
}

fn half(grid: &Grid, is_upper: bool) -> Grid {
    let keep = |row, (column, cell): (usize, &Option<f64>)| cell.filter(|_| (row < column) == is_upper);
    grid.iter().map(|(row, cells)| (*row, cells.iter().enumerate().map(|cell| keep(*row, cell)).collect())).collect()
}
