//! One row per result, in columns that are the same for every test.

use super::text::printable;
use super::view::headline;
use crate::model::{
    Axis, Comparison, Device, Document, Endpoint, Evidence, Fleet, FleetNode, HeadlineColumn, HeadlineFigure,
    HeadlineRow, PlanSummary, Row, SideBySide, wire,
};
use itertools::Itertools;
use serde_json::{Value, json};
use strum::VariantArray;

/// Each column's place in a row's JSON, by object. A time's column ends in `_ns`.
const BEFORE_SETTINGS: [(&str, &str); 3] = [
    ("", "host test devices from to route link_class link_lanes size_bytes status reason verified"),
    ("/time_ns", "samples batch min p50 p90 p99 p999 max mean"),
    ("", "gb_per_s bus_gb_per_s signals_per_s"),
];
const AFTER_SETTINGS: [(&str, &str); 4] = [
    ("/details", "algorithm blocks footprint_bytes bytes_verified placements clock_resolution_ns enqueue_ns"),
    ("/details", "slowest_rank slowest_lag_ns note missed_limit second_try_of nominal_gb_per_s"),
    ("/single_ns", "samples p50 p99 p999 max"),
    ("/settings", "run sharing root emulated max_blocks"),
];

fn columns() -> impl Iterator<Item = (&'static str, &'static str)> {
    let each = |(object, names): (&'static str, &'static str)| names.split(' ').map(move |name| (object, name));
    let is_later = |column: &(&str, &str)| AFTER_SETTINGS.into_iter().flat_map(each).any(|later| later == *column);
    let settings = Axis::VARIANTS.iter().map(|axis| ("/settings", axis.name())).filter(|column| !is_later(column));
    let settings: Vec<_> = settings.collect();
    BEFORE_SETTINGS.into_iter().flat_map(each).chain(settings).chain(AFTER_SETTINGS.into_iter().flat_map(each))
}

pub fn results(document: &Document) -> String {
    let header = columns().map(|(object, name)| {
        let prefix = if object == "/single_ns" { "single_" } else { "" };
        let is_time = object.ends_with("_ns") && !["samples", "batch"].contains(&name);
        format!("{prefix}{name}{}", if is_time { "_ns" } else { "" })
    });
    let places = columns().map(|(object, name)| (object.strip_prefix('/'), name)).collect_vec();
    let fields =
        |row: Value| places.iter().map(|&(object, name)| object.map_or(&row, |it| &row[it])[name].clone()).collect();
    // A result without rows, as from `topo`, lists its links.
    let links = document.links.iter().filter(|_| document.results.is_empty());
    let links =
        links.map(|link| with_devices(document, json!({"test": "link"}), &[link.from.clone(), link.to.clone()]));
    let rows = document.results.iter().map(|row| with_devices(document, json!(row), &row.key.parties));
    write(header, rows.chain(links).map(fields))
}

/// Adds the columns that name the host, the devices and their link.
fn with_devices(document: &Document, mut row: Value, devices: &[Endpoint]) -> Value {
    row["host"] = json!(document.host.name);
    row["devices"] = json!(devices.iter().join(" "));
    if let [from, to] = devices {
        let link = document.link(from, to);
        row["from"] = json!(from);
        row["to"] = json!(to);
        row["link_class"] = json!(link.map(|link| link.class));
        row["link_lanes"] = json!(link.and_then(|link| link.lanes));
    }
    row
}

/// One row per case, whether both sides have it or only one.
pub fn comparison(comparison: &Comparison) -> String {
    let header =
        "test devices route size_bytes settings metric before after before_status after_status outcome ratio note";
    let line = |row: &Row, sides: [Option<&Row>; 2], figures: [Option<f64>; 2], metric, rest: [Value; 3]| {
        let mut fields = vec![
            json!(row.test()),
            json!(row.key.parties.iter().join(" ")),
            json!(row.key.route),
            json!(row.key.size_bytes),
        ];
        fields.extend([
            json!(wire::Settings::from_iter(row.key.settings())),
            json!(metric),
            json!(figures[0]),
            json!(figures[1]),
        ]);
        fields.extend(sides.map(|side| json!(side.map(|row| row.status()))).into_iter().chain(rest));
        fields
    };
    let matched = comparison.cases.iter().map(|case| {
        let sides = [Some(&case.before), Some(&case.after)];
        let figures = [case.before_figure, case.after_figure];
        line(&case.after, sides, figures, case.metric, [json!(case.judgement), json!(case.ratio), json!(case.note)])
    });
    let alone = |row: &Row, sides: [Option<&Row>; 2], outcome: &str| {
        let metric = row.test().metric();
        line(row, sides, sides.map(|side| metric?.of(side?)), metric, [json!(outcome), Value::Null, Value::Null])
    };
    let before = comparison.only_before.iter().map(|row| alone(row, [Some(row), None], "only-before"));
    let after = comparison.only_after.iter().map(|row| alone(row, [None, Some(row)], "only-after"));
    write(header.split(' '), matched.chain(before).chain(after))
}

/// The headline table, with three columns for each result: its figure, the ratio and the footnote.
pub fn side_by_side(sides: &SideBySide) -> String {
    let columns = &sides.headline.columns;
    let titles = columns
        .iter()
        .flat_map(|column| ["", " ratio", " note"].map(|part| field(&json!(format!("{}{part}", column.name)))));
    let line =
        |start: [Value; 3], cells: Vec<[Value; 3]>| start.into_iter().chain(cells.into_iter().flatten()).collect();
    let described = |name: &str, cell: fn(&HeadlineColumn) -> [Value; 3]| {
        line([json!(name), Value::Null, Value::Null], columns.iter().map(cell).collect())
    };
    let figure =
        |figure: &HeadlineFigure| [json!(figure.value), json!(figure.ratio), json!(figure.caveats.iter().join("; "))];
    let measured = |row: &HeadlineRow| {
        let cells = row.figures.iter().map(|cell| cell.as_ref().map(figure).unwrap_or_default());
        line([json!(row.measure), json!(row.data_path), json!(row.size_bytes)], cells.collect())
    };
    let machines = [
        described("gpus", |column| [json!(headline::gpus(column)), Value::Null, json!(column.trouble)]),
        described("links", |column| [json!(headline::links(column)), Value::Null, Value::Null]),
    ];
    let header = ["measure", "link", "size_bytes"].map(String::from).into_iter().chain(titles);
    write(header, machines.into_iter().chain(sides.headline.rows.iter().map(measured)))
}

/// One row per node.
pub fn fleet(fleet: &Fleet) -> String {
    let line = |node: &FleetNode| {
        let mut fields =
            vec![json!(node.name), json!(node.file), json!(node.verdict), json!(node.problems.iter().join("; "))];
        fields.extend([json!(node.started), json!(node.least_share)]);
        fields.extend(node.evidence.as_ref().map(evidence).unwrap_or_default());
        fields
    };
    let header = "node file verdict problems started least_share missing_gpus suspect_pci suspect_uuid suspect_serial \
        suspect_vbios";
    write(header.split(' '), fleet.nodes.iter().map(line))
}

fn evidence(evidence: &Evidence) -> [Value; 5] {
    let suspects = |fact: fn(&Device) -> &Option<String>| {
        let gpus = evidence.gpus.iter().filter(|gpu| evidence.suspects.contains(&gpu.id));
        json!(gpus.map(|gpu| fact(gpu).as_deref().unwrap_or("not read")).join("; "))
    };
    [
        json!(evidence.missing_gpus.join("; ")),
        suspects(|gpu| &gpu.pci),
        suspects(|gpu| &gpu.uuid),
        suspects(|gpu| &gpu.serial),
        suspects(|gpu| &gpu.vbios),
    ]
}

/// One row per rank.
pub fn plan(plan: &PlanSummary) -> String {
    let header = ["rank", "blocks", "operations", "writes_to_peers", "reads_from_peers", "scratch"];
    write(header, plan.ranks.iter().map(|rank| json!(rank)).map(|rank| header.map(|name| rank[name].clone()).into()))
}

fn write(header: impl IntoIterator<Item = impl AsRef<[u8]>>, rows: impl Iterator<Item = Vec<Value>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header).expect("writing to memory cannot fail");
    for row in rows {
        writer.write_record(row.iter().map(field)).expect("every row is as long as the header");
    }
    String::from_utf8(writer.into_inner().expect("writing to memory cannot fail")).expect("every field is text")
}

fn field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run these as formulas.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{}", printable(text)),
        Value::String(text) => printable(text),
        other => other.to_string(),
    }
}
