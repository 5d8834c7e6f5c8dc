//! `completions` and `man`, made from the definitions that `--help` prints.

use clap::builder::Resettable::Reset;
use clap::{Arg, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use itertools::Itertools;
use std::io::{self, Write};

/// Only the commands that are meant for users.
fn commands(program: &Command) -> impl Iterator<Item = &Command> {
    program.get_subcommands().filter(|command| !command.is_hide_set())
}

pub fn completions(program: &Command, shell: Shell) -> String {
    // The tests' flags are left to the commands: zsh would go by these first, and they list no values.
    let flags = program.get_arguments().filter(|flag| !flag.is_hide_set());
    let mut offered = Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .args(flags)
        .groups(program.get_groups())
        .subcommands(commands(program));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, program.get_name(), &mut script);
    String::from_utf8_lossy(&script).into()
}

/// One page for all commands, which describes the flags that they share only once.
pub fn man_page(program: &Command) -> String {
    let program = program.clone().disable_help_subcommand(true).override_usage("p2pbench [COMMAND] [OPTIONS]");
    let man = Man::new(program.clone());
    let mut page = [Man::render_title, Man::render_name_section, Man::render_synopsis_section]
        .into_iter()
        .chain([Man::render_description_section as Section])
        .map(|section| rendered(&man, section))
        .join("");
    page += &Roff::new().control("SH", ["COMMANDS"]).to_roff();
    for command in commands(&program) {
        page += &describe(command, &program);
    }
    page += &Roff::new().control("SH", ["SHARED OPTIONS"]).to_roff();
    page += &rendered(
        &Man::new(program.clone().disable_help_flag(true).disable_version_flag(true)),
        Man::render_options_section,
    )
    .replace("\n.SH ", "\n.SS ");
    for (heading, lines) in closing_notes(&program) {
        page += &verbatim(Roff::new().control("SH", [heading.to_uppercase().as_str()]), &lines);
    }
    page
}

type Section = fn(&Man, &mut dyn Write) -> io::Result<()>;

fn rendered(man: &Man, section: Section) -> String {
    let mut text = Vec::new();
    section(man, &mut text).expect("memory takes every write");
    String::from_utf8_lossy(&text).into()
}

fn describe(command: &Command, program: &Command) -> String {
    let is_shared =
        |flag: &Arg| program.get_arguments().any(|known| !known.is_hide_set() && known.get_help() == flag.get_help());
    let own = command.clone().disable_help_flag(true).mut_args(|flag| {
        let is_hidden = flag.is_hide_set() || is_shared(&flag);
        flag.hide(is_hidden).help_heading(Reset)
    });
    let operands = command.get_positionals().flat_map(Arg::get_value_names).flatten().join(" ");
    let about = command.get_long_about().or(command.get_about()).cloned().unwrap_or_default();
    let mut text =
        Roff::new().control("SS", [command.get_name(), &operands]).text([roman(about.to_string())]).to_roff();
    for (_, examples) in closing_notes(command) {
        text += &verbatim(Roff::new().control("IP", []), &examples);
    }
    text += &rendered(&Man::new(own), Man::render_options_section).replace(".SH OPTIONS\n", "");
    let shared = command.get_arguments().filter(|flag| is_shared(flag)).filter_map(Arg::get_long);
    let shared = shared.map(|name| format!("--{name}")).join(", ");
    if !shared.is_empty() {
        text += &Roff::new().control("PP", []).text([roman("Shared options: "), bold(shared)]).to_roff();
    }
    text
}

/// What follows the flags in `--help`: paragraphs of a heading and indented lines.
fn closing_notes(command: &Command) -> Vec<(String, String)> {
    let notes = command.get_after_long_help().or(command.get_after_help()).cloned().unwrap_or_default().to_string();
    let paragraphs = notes.split("\n\n").filter_map(|paragraph| paragraph.split_once(":\n"));
    paragraphs.map(|(heading, lines)| (heading.into(), textwrap::dedent(lines))).collect()
}

fn verbatim(roff: &mut Roff, lines: &str) -> String {
    roff.control("nf", []).text([roman(lines)]).control("fi", []).to_roff()
}
