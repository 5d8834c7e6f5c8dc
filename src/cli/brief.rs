//! `-h`: what fits a screen of 24 lines and 80 columns, cut from the definitions that `--help` prints whole.

use clap::builder::Resettable::Reset;
use clap::builder::StyledStr;
use clap::{Arg, Command};

/// The columns that are left beside the name of a command, and of a flag.
const COMMAND_HELP_WIDTH: usize = 65;
const FLAG_HELP_WIDTH: usize = 52;
/// The flags that `-h` shows, for any command that has them.
const MAIN_FLAGS: &str = "sizes op algo dtype pattern engine both-ways under-load window channels order ccl device \
    all-pairs size session sysfs list dry-run expect-gpus duration label topology tolerance expect devices format output";
const FIRST_STEPS: &str = "\
With no command it runs the quick profile; --output report.html saves it.
`p2pbench COMMAND -h` has a command's main options, and --help has the rest.";

/// The text without as many of its last clauses as it takes to fit.
fn shortened(text: Option<&StyledStr>, room: usize) -> String {
    let mut text = text.map(StyledStr::to_string).unwrap_or_default();
    let last_clause = |text: &str| ["; ", ": ", ", ", ". ", " ("].iter().filter_map(|mark| text.rfind(mark)).max();
    while let Some(at) = last_clause(&text).filter(|_| text.len() > room) {
        // A default goes as a whole.
        text.truncate(text.rfind(" [").unwrap_or(at));
    }
    text
}

fn flag(flag: Arg) -> Arg {
    let is_main = flag.get_long().is_none_or(|name| MAIN_FLAGS.split(' ').any(|main| main == name));
    let is_hidden = flag.is_hide_set() || !is_main;
    let help = shortened(flag.get_help(), FLAG_HELP_WIDTH);
    let has_values = flag.get_action().takes_values();
    flag.hide(is_hidden).help(help).help_heading(Reset).hide_possible_values(has_values).hide_default_value(has_values)
}

fn command(command: Command) -> Command {
    let about = shortened(command.get_about(), COMMAND_HELP_WIDTH);
    let examples = command.get_after_help().cloned().unwrap_or_default();
    let rest = format!("{examples}\n\n`p2pbench {} --help` has every option, with its values.", command.get_name());
    command.about(about).mut_args(flag).after_help(rest)
}

pub fn program(program: Command) -> Command {
    let template = "{about}\n\n{usage-heading} {usage}\n\nCommands:\n{subcommands}{after-help}";
    program
        .mut_args(flag)
        .mut_subcommands(command)
        .disable_help_subcommand(true)
        .help_template(template)
        .after_help(FIRST_STEPS)
}
