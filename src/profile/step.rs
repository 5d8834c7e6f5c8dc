//! One test of a profile.

use super::flags::{Flag, Grammar};
use super::subsets;
use crate::collective::MAX_RANKS;
use crate::error::Error;
use crate::job::bandwidth::BandwidthOptions;
use crate::job::check::CheckOptions;
use crate::job::latency::LatencyOptions;
use crate::job::options::DeviceOptions;
use crate::job::signal::SignalOptions;
use crate::job::sweep::SweepOptions;
use crate::job::{Request, Selection};
use crate::model::{Finding, Route, Severity};
use crate::supervise::Case;
use clap::{Args, Command, value_parser};

type ParseRequest = fn(&Grammar, &[Flag]) -> Result<Box<dyn Request>, String>;

/// A command that a table can be named after.
pub struct TestCommand {
    pub name: &'static str,
    augment: fn(Command) -> Command,
    request: ParseRequest,
}

pub const COMMANDS: &[TestCommand] = &[
    TestCommand::new::<CheckOptions>("check"),
    TestCommand::new::<LatencyOptions>("latency"),
    TestCommand::new::<SignalOptions>("signal"),
    TestCommand::new::<BandwidthOptions>("bandwidth"),
    TestCommand::new::<SweepOptions>("sweep"),
];

/// The keys that a step has besides its command's flags.
#[derive(Args)]
struct StepOptions {
    #[arg(long)]
    route: Option<Route>,

    /// What cannot be measured here leaves the verdict alone
    #[arg(long)]
    optional: bool,

    /// Run the sweep on each set of this many GPUs
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u8).range(2..=subsets::LARGEST))]
    subsets: Vec<u8>,
}

impl TestCommand {
    const fn new<Options: Args + Request + 'static>(name: &'static str) -> Self {
        Self {
            name,
            augment: Options::augment_args,
            request: |grammar, flags| Ok(Box::new(grammar.parse::<Options>(flags)?)),
        }
    }

    pub fn grammar(&self) -> Grammar {
        Grammar::of(|command| StepOptions::augment_args((self.augment)(command)))
    }

    pub fn step(&self, flags: &[Flag], profile: &str, line: usize) -> Result<Step, String> {
        let grammar = self.grammar();
        let place = format!("line {line}, [[{}]]", self.name);
        let located = |cause| format!("{place}: {cause}");
        let options: StepOptions = grammar.parse(flags).map_err(located)?;
        if !options.subsets.is_empty() && self.name != "sweep" {
            return Err(located("subsets is for [[sweep]]".into()));
        }
        let request = (self.request)(&grammar, flags).map_err(located)?;
        Ok(Step { place: format!("{profile}: {place}"), request, options })
    }
}

pub struct Step {
    place: String,
    request: Box<dyn Request>,
    options: StepOptions,
}

/// A profile's steps on the devices of one run.
pub struct Placed<'a> {
    pub steps: &'a [Step],
    pub devices: &'a DeviceOptions,
}

impl Step {
    /// Why an optional step is left out of a machine with more GPUs than it takes.
    fn outgrown(&self, selection: &Selection) -> Option<String> {
        let may_be = self.options.optional && self.options.subsets.is_empty() && selection.ranks.len() > MAX_RANKS;
        match may_be.then(|| self.request.cases(selection))? {
            Err(Error::Usage(cause)) => Some(format!("{} was left out: {cause}", self.place)),
            _ => None,
        }
    }

    fn cases(&self, selection: &Selection, devices: &DeviceOptions) -> Result<Vec<Case>, Error> {
        let mut devices = devices.clone();
        devices.path.route = self.options.route.or(devices.path.route);
        let selection = Selection::new(selection.machine, &devices)?;
        let mut cases = match &self.options.subsets[..] {
            [] => self.request.cases(&selection)?,
            sizes => subsets::cases(&*self.request, &selection, sizes, devices.path)?,
        };
        for row in cases.iter_mut().flat_map(|case| &mut case.rows) {
            row.optional |= self.options.optional;
        }
        Ok(cases)
    }
}

impl Request for Placed<'_> {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        let mut cases = Vec::new();
        let mut seen = std::collections::HashSet::new();
        for step in self.steps.iter().filter(|step| step.outgrown(selection).is_none()) {
            let own = step.cases(selection, self.devices).map_err(|error| match error {
                Error::Usage(cause) => Error::Usage(format!("{}: {cause}", step.place)),
                other => other,
            })?;
            // Steps come to the same case where a flag overrides what set them apart, or there is only the host route.
            cases.extend(own.into_iter().filter(|case| seen.insert(serde_json::to_string(case).unwrap_or_default())));
            crate::job::check_case_count(&[cases.iter().map(|case| case.rows.len()).sum()])?;
        }
        Ok(cases)
    }

    fn findings(&self, selection: &Selection) -> Vec<Finding> {
        let own = self.steps.iter().flat_map(|step| step.request.findings(selection));
        let left_out = self.steps.iter().filter_map(|step| step.outgrown(selection));
        let left_out = left_out.map(|message| Finding::new("step-left-out", Severity::Note, message));
        own.chain(left_out).collect()
    }
}
