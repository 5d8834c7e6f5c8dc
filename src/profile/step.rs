//! One test of a profile.

use super::flags::{Flag, FlagSet};
use super::subsets;
use crate::collective::MAX_RANKS;
use crate::error::Error;
use crate::model::{Facts, Finding, Route, Severity, Sharing};
use crate::select::{DeviceOptions, Selection};
use crate::suite::options::check_case_count;
use crate::suite::{Case, Request, TestCommand};
use clap::{Args, FromArgMatches, value_parser};
use std::collections::HashSet;
use std::path::Path;

/// The keys that a step has besides its command's flags.
#[derive(Args)]
struct StepOptions {
    #[arg(long)]
    route: Option<Route>,

    #[arg(long)]
    sharing: Option<Sharing>,

    /// What cannot be measured here leaves the verdict alone
    #[arg(long)]
    optional: bool,

    /// Leave the step out where the run has fewer GPUs
    #[arg(long, default_value_t = 0)]
    min_gpus: usize,

    /// Run the sweep on each set of this many GPUs
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u8).range(2..=subsets::LARGEST))]
    subsets: Vec<u8>,
}

/// The keys of a test's table.
pub fn flag_set(command: &TestCommand) -> FlagSet {
    FlagSet::of(|flags| StepOptions::augment_args((command.add_flags)(flags)))
}

pub struct Step {
    /// The profile, the line and the table, for messages.
    place: String,
    request: Box<dyn Request>,
    options: StepOptions,
}

impl Step {
    pub(super) fn parse(command: &TestCommand, flags: &[Flag], profile: &str, line: usize) -> Result<Self, String> {
        let flag_set = flag_set(command);
        let place = format!("line {line}, [[{}]]", command.name);
        let located = |cause| format!("{place}: {cause}");
        let options = flag_set.parse(flags, StepOptions::from_arg_matches).map_err(located)?;
        if !options.subsets.is_empty() && !command.takes_subsets {
            return Err(located("subsets is for [[sweep]]".into()));
        }
        let request = flag_set.parse(flags, command.parse).map_err(located)?;
        Ok(Self { place: format!("{profile}: {place}"), request, options })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.request.inputs().iter().map(Path::new)
    }

    /// The note for an optional step that is left out, because the machine has more GPUs than it takes.
    fn left_out(&self, selection: &Selection) -> Option<Finding> {
        let may_be_left_out =
            self.options.optional && self.options.subsets.is_empty() && selection.ranks.len() > MAX_RANKS;
        let Err(Error::Usage(reason)) = may_be_left_out.then(|| self.request.cases(selection))? else { return None };
        Some(Finding::new(Severity::Note, Facts::StepLeftOut { step: self.place.clone(), reason }))
    }

    fn cases(&self, selection: &Selection, devices: &DeviceOptions) -> Result<Vec<Case>, Error> {
        let mut devices = devices.clone();
        devices.path.route = self.options.route.or(devices.path.route);
        devices.path.sharing = self.options.sharing.or(devices.path.sharing);
        let selection = selection.rerouted(&devices)?;
        let mut cases = match &self.options.subsets[..] {
            [] => self.request.cases(&selection)?,
            sizes => subsets::cases(&*self.request, &selection, sizes, devices.path)?,
        };
        cases.iter_mut().for_each(|case| case.optional |= self.options.optional);
        Ok(cases)
    }
}

fn is_collective_by(route: Route, case: &Case) -> bool {
    let is_collective = case.keys().first().is_some_and(|key| key.test().is_collective());
    is_collective && case.template.route == Some(route) && !case.template.is_subset
}

/// The cases of all the steps on the devices of one run, and a note for each step that is left out.
/// With `both_routes`, collectives between peers also run through the host, unless a step or a flag names a route.
pub fn plan_steps(
    steps: &[Step],
    selection: &Selection,
    devices: &DeviceOptions,
    both_routes: bool,
) -> Result<(Vec<Case>, Vec<Finding>), Error> {
    let mut cases = Vec::new();
    let mut notes = Vec::new();
    let mut between_peers = Vec::new();
    let mut seen = HashSet::new();
    let gpus = selection.devices().iter().filter(|slot| slot.device.is_gpu()).count();
    for step in steps.iter().filter(|step| gpus >= step.options.min_gpus) {
        if let Some(note) = step.left_out(selection) {
            notes.push(note);
            continue;
        }
        let own = step.cases(selection, devices).map_err(|error| match error {
            Error::Usage(cause) => Error::Usage(format!("{}: {cause}", step.place)),
            other => other,
        })?;
        between_peers.extend(own.iter().any(|case| is_collective_by(Route::Peer, case)).then_some(step));
        // Drop repeats: two steps give the same case where a flag overrides what set them apart, or there is only the
        // host route.
        cases.extend(own.into_iter().filter(|case| seen.insert(serde_json::to_string(case).unwrap_or_default())));
        check_case_count(&[cases.iter().map(|case| case.keys().len()).sum()])?;
    }
    if both_routes && devices.path.route.is_none() && !cases.iter().any(|case| is_collective_by(Route::Host, case)) {
        let mut by_host = devices.clone();
        by_host.path.route = Some(Route::Host);
        for step in between_peers {
            let copies =
                step.cases(selection, &by_host)?.into_iter().filter(|case| is_collective_by(Route::Host, case));
            cases.extend(copies.map(|case| Case { optional: true, ..case }));
        }
    }
    let covers_pairs = steps.iter().any(|step| !step.options.optional && step.request.covers_pairs());
    notes.extend(selection.separate_domains().filter(|_| covers_pairs));
    Ok((cases, notes))
}
