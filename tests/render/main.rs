//! Every format, drawn from real runs and from invented documents of machines that the tests cannot have.

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod comparisons;
mod documents;
mod exports;
mod long_run;
mod outputs;
mod schema;
mod side_by_side;
mod terminal;
mod topology;

use pulldown_cmark::{Event, Options, Parser, Tag};

/// Passes if the words appear together, whatever the spacing and wrapping.
#[track_caller]
fn assert_says(text: &str, words: &str) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(squeezed.contains(words), "no {words:?} in:\n{text}");
}

/// What a reader sees, with `¦` before each cell. There must be no markup of the kinds that a name could bring.
fn markdown_text(markdown: &str) -> String {
    let mut words = String::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(text) => words += &text,
            Event::Start(Tag::TableCell) => words += "¦",
            Event::Html(_) | Event::InlineHtml(_) | Event::Code(_) | Event::Start(Tag::Link { .. }) => {
                panic!("{event:?}")
            }
            _ => {}
        }
    }
    words
}

/// The standard output of another program, which must succeed.
#[track_caller]
fn output_of(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {stdout}{stderr}");
    stdout
}
