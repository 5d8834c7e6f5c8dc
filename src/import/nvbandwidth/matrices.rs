//! The matrices of the plain output. The `Running` line above one names its test, or else the `SUM` line below it.

use super::testcase::Testcase;
use super::{Grid, Part, Run, TestOutput, check_sum};
use crate::import::matrix::{counts_from_zero, has_two_decimals, two_decimals};
use crate::import::paste::Line;
use crate::import::pattern;
use crate::model::Gap;

pub fn running(line: &Line) -> Option<&str> {
    let found = pattern!(r"^Running ((?:multinode|host|device|all|one)_[a-z0-9_]+)\.$").captures(&line.text)?;
    Some(found.get(1)?.as_str())
}

/// The test's name, and the sum as it is printed.
pub fn sum(line: &Line) -> Option<[&str; 2]> {
    let sum = pattern!(r"^(?:SUM|&&&& PERF) ((?:multinode|host|device|all|one)_\S+) ([0-9.]+)");
    Some(sum.captures(&line.text)?.extract().1)
}

/// Adds each matrix to its test in the `run`. True if the last test that started lacks a matrix.
pub fn read(run: &mut Run, lines: &[Line]) -> Result<bool, String> {
    let mut reader = MatrixReader { run, lines, running: None };
    let mut at = 0;
    while at < lines.len() {
        at += reader.read_from(at)?;
    }
    Ok(reader.running.is_some())
}

struct MatrixReader<'a> {
    run: &'a mut Run,
    lines: &'a [Line],
    /// A test that has started, and whose last matrix is still to come.
    running: Option<&'a str>,
}

impl MatrixReader<'_> {
    /// Reads what starts at line `at`, and gives the number of lines that it took.
    fn read_from(&mut self, at: usize) -> Result<usize, String> {
        let lines = self.lines;
        let line = &lines[at];
        if let Some(name) = running(line) {
            if self.running.is_some() {
                self.run.gap.get_or_insert((line.number, Gap::Middle));
            }
            self.running = Testcase::named(name).map(|_| name);
        } else if line.is_ellipsis() {
            self.run.gap.get_or_insert((line.number, Gap::Middle));
            self.running = None;
        } else if line.text.starts_with("Waiv") {
            self.running = None;
        }
        let is_numeric = |line: &&Line| pattern!(r"^[0-9]+($| ([0-9]|N/A|N/?$|-?nan|inf))").is_match(&line.text);
        let height = lines[at..].iter().take_while(is_numeric).count();
        if height > 0 {
            self.read_matrix(lines[..at].last(), &lines[at..at + height], lines.get(at + height))?;
        }
        Ok(height.max(1))
    }

    fn read_matrix(&mut self, above: Option<&Line>, block: &[Line], below: Option<&Line>) -> Result<(), String> {
        let has_header = counts_from_zero(&block[0].words()) && block[0].number > 1;
        let title = above.filter(|line| has_header && pattern!(r"\((GB/s|ns)\)$").is_match(&line.text));
        let sum = below.and_then(|line| Some((line, sum(line)?)));
        let named_by_sum =
            sum.map(|(_, [name, _])| pattern!(r"_((read|write)[12]|total)$").splitn(name, 2).next().unwrap_or(name));
        let Some(name) = self.running.filter(|_| title.is_some()).or(named_by_sum) else {
            self.run.gap = self.run.gap.or(title.map(|title| (title.number, Gap::Middle)));
            return Ok(());
        };
        let testcase = Testcase::named(name);
        // The file's first line may have lost the start of its row's number.
        let mut rows = &block[usize::from(has_header || block[0].number == 1)..];
        let width =
            if has_header { block[0].words().len() } else { rows.first().map_or(0, |row| row.words().len() - 1) };
        if let [whole @ .., last] = rows
            && sum.is_none()
            && read_row(last, width).is_err()
        {
            rows = whole;
        }
        let grid: Grid = rows.iter().map(|line| read_row(line, width)).collect::<Result<_, _>>()?;
        let last = &block[block.len() - 1];
        if !grid.is_sorted_by(|upper, lower| upper.0 < lower.0) {
            return Err(last.error("the matrix's rows are out of order"));
        }
        let may_lack_rows = !has_header || testcase.is_some_and(|it| it.is_between_pairs()) && grid.len() < width;
        let is_whole = match sum.filter(|(line, [_, sum])| !line.may_be_cut || has_two_decimals(sum)) {
            Some((line, [_, sum])) => match check_sum(&grid, line.figure(sum)?, |_| 0.0051) {
                Err(cause) if !may_lack_rows && !grid.is_empty() => return Err(line.error(cause)),
                checked => checked.is_ok(),
            },
            None => false,
        };
        let part = if testcase.is_some_and(|testcase| testcase.is_two_way_pair()) {
            part(title, sum.map(|(_, [name, _])| name))
        } else {
            Some(Part::Only)
        };
        if !is_whole || part.is_none() {
            self.run.gap.get_or_insert((last.number, if below.is_some() { Gap::Middle } else { Gap::End }));
        }
        if let Some(part) = part.filter(|_| !grid.is_empty()) {
            self.add(name, block[0].number, part, grid);
        }
        Ok(())
    }

    fn add(&mut self, name: &str, line: usize, part: Part, grid: Grid) {
        if self.run.cases.last().is_none_or(|case| case.name != name) {
            self.run.cases.push(TestOutput { name: name.into(), place: format!("line {line}"), grids: Vec::new() });
        }
        let grids = &mut self.run.cases.last_mut().expect("it was just added").grids;
        grids.push((part, grid));
        if part == Part::Total && grids.len() != 3 {
            self.run.gap.get_or_insert((line, Gap::Middle));
        }
        self.running = self.running.filter(|_| matches!(part, Part::OneWay | Part::OtherWay));
    }
}

/// Tells which of a bidirectional test's matrices this is, from its title or the name on its `SUM` line.
fn part(title: Option<&Line>, sum_name: Option<&str>) -> Option<Part> {
    let texts = title.map(|title| &*title.text).into_iter().chain(sum_name);
    let said = texts.filter_map(|text| pattern!(r"(?i)[ _](?:(?:read|write)([12])|total)\b").captures(text)).next();
    match said.as_ref().map(|said| said.get(1).map(|number| number.as_str())) {
        Some(Some("1")) => Some(Part::OneWay),
        Some(Some(_)) => Some(Part::OtherWay),
        Some(None) => Some(Part::Total),
        // A title in the file's first line may have lost that word.
        None => title.filter(|title| title.text.starts_with("memcpy")).map(|_| Part::Only),
    }
}

fn read_row(line: &Line, width: usize) -> Result<(usize, Vec<Option<f64>>), String> {
    let words = line.words();
    if words.len() != width + 1 {
        return Err(line.error(format!("{} cells under {width} columns", words.len() - 1)));
    }
    let cells = words[1..].iter().map(|&word| (word != "N/A").then(|| two_decimals(line, word)).transpose());
    Ok((line.integer(words[0])?, cells.collect::<Result<_, _>>()?))
}
