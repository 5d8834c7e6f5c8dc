use crate::assert_says;
use crate::common::TestEnv;
use crate::documents::*;
use p2pbench::model::*;
use p2pbench::render::{Format, Screen, render};
use p2pbench::run::{Claims, Outputs};
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

fn read(path: &Path) -> Document {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn csv_rows(document: &Document) -> Vec<HashMap<String, String>> {
    let text = render(document, Format::Csv, &Screen::plain());
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn csv_has_one_row_per_result() {
    let document = quick(2);
    let rows = csv_rows(&document);
    assert_eq!(rows.len(), document.results.len());
    let latency = rows.iter().find(|row| row["test"] == "latency").unwrap();
    assert_eq!([&latency["to"], &latency["link_class"], &latency["order"]], ["cuda:1", "nvlink", "relaxed"]);
    assert_eq!(latency["p50_ns"].parse::<f64>().unwrap().round(), 700.0);
}

#[test]
fn csv_holds_no_formula() {
    let rows = csv_rows(&hostile());
    assert!(rows[0]["reason"].starts_with("'=1+1"));
    assert!(rows.iter().flat_map(HashMap::values).all(|field| !field.starts_with('=') && !field.contains('\u{1b}')));
}

#[test]
fn a_saved_file_reads_back_and_has_ordinary_permissions() {
    let directory = tempfile::tempdir().unwrap();
    let at = |name: &str| directory.path().join(name);
    let mut outputs = Outputs::open(&[at("{host}.JSON")], "a/b", &mut Claims::default()).unwrap();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    outputs.save(&quick(2)).unwrap();
    assert_eq!(read(&at("a_b.JSON")), quick(2));
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    fs::write(at("plain"), "").unwrap();
    let mode = |name| fs::metadata(at(name)).unwrap().permissions().mode();
    assert_eq!(mode("a_b.JSON"), mode("plain"));
}

#[test]
fn saving_keeps_a_link_and_the_permissions_behind_it() {
    let directory = tempfile::tempdir().unwrap();
    let at = |name: &str| directory.path().join(name);
    fs::write(at("real"), "old").unwrap();
    fs::set_permissions(at("real"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("real", at("link.json")).unwrap();
    Outputs::open(&[at("link.json")], "", &mut Claims::default()).unwrap().save(&machine(2)).unwrap();
    assert!(at("link.json").is_symlink());
    assert_eq!(read(&at("real")), machine(2));
    assert_eq!(fs::metadata(at("real")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_path_that_cannot_be_saved_to_is_refused_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let at = |name: &str| directory.path().join(name);
    fs::create_dir(at("folder.json")).unwrap();
    UnixListener::bind(at("special.json")).unwrap();
    for (name, cause) in [
        ("result.xml", "one of .json"),
        ("folder.json", "is a directory"),
        ("new.json/", "names a directory"),
        ("absent/result.json", "does not exist"),
        ("special.json", "device or a pipe"),
    ] {
        let error = Outputs::open(&[at(name)], "", &mut Claims::default()).unwrap_err();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    assert!(fs::metadata(at("special.json")).unwrap().file_type().is_socket());
}

#[test]
fn one_failing_file_does_not_lose_the_others() {
    let gone = tempfile::tempdir().unwrap();
    let kept = tempfile::tempdir().unwrap();
    let paths = [gone.path().join("a.json"), kept.path().join("b.json")];
    let mut outputs = Outputs::open(&paths, "", &mut Claims::default()).unwrap();
    drop(gone);
    assert!(outputs.save(&machine(2)).unwrap_err().contains("a.json"));
    assert_eq!(read(&paths[1]), machine(2));
}

#[test]
fn one_run_saves_every_format() {
    let env = TestEnv::default();
    let contents = [
        ("json", "{ \"format\": \"p2pbench/1\""),
        ("csv", "host,test,devices,"),
        ("md", "**PASS**"),
        ("html", "<svg"),
        ("hlog", "Tag=allreduce/cpu:"),
        ("prom", "p2pbench_complete 1"),
        ("txt", "CPU cores, no GPU"),
    ];
    let outputs = contents.map(|(extension, _)| format!("--output run.{extension}")).join(" ");
    let ended =
        env.run(&format!("sweep --sizes 1K,2K --samples 3 --algo auto --format nccl-tests {outputs}")).expect(0);
    ended.says("2048 512 float sum -1").says("# Out of bounds values : 0 OK");
    for (extension, words) in contents {
        assert_says(&fs::read_to_string(env.path(&format!("run.{extension}"))).unwrap(), words);
    }
}

#[test]
fn a_write_that_fails_midway_keeps_the_old_file_and_leaves_no_temporary() {
    let env = TestEnv::default();
    let old = env.write("out/run.html", "old");
    // A limit on file size fails a write as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" latency --output out/run.html";
    let ended = env.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_p2pbench")]).output().unwrap();
    assert_says(&String::from_utf8_lossy(&ended.stderr), "cannot write --output out/run.html");
    assert_eq!(fs::read_to_string(old).unwrap(), "old");
    assert_eq!(fs::read_dir(env.path("out")).unwrap().count(), 1);
}

#[test]
fn a_pipe_gets_no_color_and_columns_sets_the_width() {
    let table = TestEnv::default().with("COLUMNS", "60").run("sweep --sizes 1K --samples 3").expect(0).stdout;
    let (body, _verdict) = table.trim_end().rsplit_once('\n').unwrap();
    assert!(!table.contains('\u{1b}') && body.lines().all(|line| line.chars().count() <= 60), "{table}");
}
