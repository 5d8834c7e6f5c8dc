use crate::common::{Running, TestEnv};
use regex::Regex;

fn help(env: &TestEnv, command: &str) -> String {
    env.run(&format!("{command} -h")).expect(0).stdout
}

/// The lines under a heading of `--help`.
fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty()).collect()
}

fn commands(env: &TestEnv) -> Vec<String> {
    let help = help(env, "");
    let names = section(&help, "Commands:").into_iter().filter_map(|line| line[2..].split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).map(String::from).collect();
    assert!(names.contains(&"ping".into()) && !names.contains(&"worker".into()), "{names:?}");
    names
}

#[test]
fn every_command_has_examples_that_it_accepts() {
    let env = TestEnv::default();
    let call = Regex::new("p2pbench( [^#|>]*)").unwrap();
    for command in commands(&env) {
        let help = help(&env, &command);
        let examples = section(&help, "Examples:");
        assert!(examples.iter().any(|line| line.contains(&format!("p2pbench {command}"))), "{help}");
        for example in examples {
            let words = shell_words::split(&call.captures(example).unwrap()[1]).unwrap();
            let parsed =
                p2pbench::cli::definitions().try_get_matches_from(["p2pbench".into()].into_iter().chain(words));
            parsed.unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}

#[test]
fn short_help_fits_a_screen_and_long_help_has_the_rest() {
    let env = TestEnv::default().with("COLUMNS", "80");
    for command in commands(&env).into_iter().chain([String::new()]) {
        let help = help(&env, &command);
        assert!(help.lines().count() <= 24 && help.lines().all(|line| line.chars().count() <= 80), "{help}");
        assert!(help.lines().all(|line| line.matches('[').count() == line.matches(']').count()), "{help}");
    }
    for command in p2pbench::cli::definitions().get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = env.run(&format!("{command} --help")).expect(0).stdout;
        let mut flags = command.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(clap::Arg::get_long);
        assert_eq!(flags.find(|flag| !help.contains(&format!("--{flag}"))), None);
    }
}

#[test]
fn every_flag_is_described_in_help_and_in_the_manual_page() {
    let page = TestEnv::default().run("man").expect(0).stdout.replace("\\-", "-");
    for command in p2pbench::cli::definitions().get_subcommands().filter(|command| !command.is_hide_set()) {
        assert!(page.contains(&format!("\n.SS {}", command.get_name())), "{command}");
        for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
            let help = flag.get_help().cloned().unwrap_or_default().to_string();
            assert!(help.starts_with(char::is_uppercase), "{command}: {} has no description", flag.get_id());
            assert!(page.contains(help.split('\'').next().unwrap()), "{command}: {help}");
        }
    }
}

#[test]
#[ignore = "needs mandoc"]
fn the_manual_page_is_valid_and_keeps_its_tables() {
    let env = TestEnv::default();
    env.write("page.1", env.run("man").expect(0).stdout);
    let shown = Running::start(env.program("mandoc").args(["-W", "error", "-T", "ascii", "page.1"])).finish().expect(0);
    assert!(shown.stdout.lines().any(|line| line.trim() == "2         bad arguments or a bad input file"), "{shown:?}");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let env = TestEnv::default();
    env.write("completions", env.run("completions bash").expect(0).stdout);
    let script = r#"source ./completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _p2pbench p2pbench "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("p", "ping pong"),
        ("w", ""),
        ("--alg", ""),
        ("sweep --alg", "--algo"),
        ("sweep --algo st", "staged"),
        ("run --siz", "--sizes"),
    ] {
        let mut bash = env.program("bash");
        bash.args(["-c", script, "bash", "p2pbench"]).args(typed.split(' '));
        assert_eq!(Running::start(&mut bash).finish().expect(0).stdout.trim(), offered, "{typed}");
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        env.run(&format!("completions {shell}")).expect(0).says("under-load");
    }
}
