//! `--join`: one job for ranks that a launcher started, on one node or many.

use super::{Job, schedule};
use crate::backend::DeviceInfo;
use crate::collective::MAX_RANKS;
use crate::error::{Error, Outcome};
use crate::group::session::PeerSession;
use crate::machine::{ForeignDevice, Machine};
use crate::model::{Facts, Finding, Location, Severity};
use crate::select::{DeviceOptions, MAX_PAIRED_RANKS, RankSlot, Selection, usable_devices};
use crate::suite::Case;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use crate::group::Placement;

/// One rank's view of its machine, and its device.
#[derive(Serialize, Deserialize)]
pub struct Member {
    pub machine: Machine,
    pub device: DeviceInfo,
}

impl Member {
    /// Picks this rank's device: the ranks of a node take its devices in turn. A launcher may also show each rank only
    /// its own.
    pub fn new(machine: Machine, options: &DeviceOptions, local_rank: usize) -> Result<Self, Error> {
        let device = match &options.devices[..] {
            [] => usable_devices(&machine).map(|devices| devices[local_rank % devices.len()].clone()),
            named => named[local_rank % named.len()].find(&machine),
        };
        Ok(Self { device: device?, machine })
    }

    pub(super) fn as_rank(&self, rank: usize) -> RankDevice<'_> {
        RankDevice { rank, device: &self.device, view: &self.machine }
    }
}

/// Each rank's member, or an error that names the rank.
pub fn named<T>(session: &PeerSession, members: Vec<Outcome<Result<T, Error>>>) -> Vec<Result<T, Error>> {
    let name = |(rank, member): (usize, Outcome<Result<_, Error>>)| {
        member?.map_err(|error| error.about(session.group.name(rank)))
    };
    members.into_iter().enumerate().map(name).collect()
}

/// A device that a rank drives, and the rank's view of its machine.
pub struct RankDevice<'a> {
    pub rank: usize,
    pub device: &'a DeviceInfo,
    pub view: &'a Machine,
}

/// One view of all `devices`, and a slot for each. A device's name includes its node where `name_of_node` gives one for
/// its rank. `nodes` are those of `Placement`.
pub fn merge<'a>(
    devices: &[RankDevice],
    nodes: &[usize],
    name_of_node: impl Fn(usize) -> Option<&'a String>,
) -> (Machine, Vec<RankSlot>) {
    let mut base = devices[0].view.clone();
    if name_of_node(devices[0].rank).is_some() {
        // The first node's GPUs must be renamed too, so they are merged like any others.
        base.gpus.clear();
        base.links.clear();
    }
    let foreign = devices.iter().map(|&RankDevice { rank, device, view }| {
        let node = name_of_node(rank).cloned();
        let location = Location { tag: node.is_none().then(|| format!("rank{rank}")), node, duplicate: None };
        ForeignDevice { device, view, node: nodes[rank], location }
    });
    let (machine, renamed) = base.merged_with(&foreign.collect_vec());
    let slot = |(device, &RankDevice { rank, .. })| RankSlot { device, number: rank, node: nodes[rank] };
    (machine, renamed.into_iter().zip(devices).map(slot).collect())
}

/// [`merge`] for a whole job, whose devices are named after their hosts if it has several nodes.
pub fn merge_job(devices: &[RankDevice], placement: &Placement) -> (Machine, Vec<RankSlot>) {
    let spans_nodes = placement.spans_nodes();
    merge(devices, &placement.nodes, |rank| spans_nodes.then(|| &placement.hosts[rank]))
}

/// A job as it is sent to every rank: each device is described once, and not in each of its cases.
#[derive(Serialize, Deserialize)]
pub struct PackedJob {
    job: Job,
    ranks: Vec<RankSlot>,
    ranks_of_cases: Vec<Vec<usize>>,
}

impl PackedJob {
    fn new(mut job: Job, ranks: Vec<RankSlot>) -> Self {
        let take_ranks = |case: &mut Case| case.slots.drain(..).map(|slot| slot.number).collect();
        let ranks_of_cases = job.cases.iter_mut().map(take_ranks).collect();
        Self { job, ranks, ranks_of_cases }
    }

    pub fn unpack(mut self) -> Job {
        for (case, ranks) in self.job.cases.iter_mut().zip(self.ranks_of_cases) {
            case.slots = ranks.into_iter().map(|rank| self.ranks[rank].clone()).collect();
        }
        self.job
    }
}

/// Gathers every rank's device, has rank 0 make the job with `make_job`, and sends it to all. Fails unless every rank
/// came and has a device.
pub fn job(
    session: &PeerSession,
    own: &Result<Member, Error>,
    options: &DeviceOptions,
    make_job: impl FnOnce(&Selection) -> Result<Job, Error>,
) -> Result<Job, Error> {
    let packed = session.decide_among_living(own, |members| {
        let members = named(session, members).into_iter().collect::<Result<Vec<_>, _>>()?;
        plan(&members, &session.placement, options, make_job)
    });
    packed.map(PackedJob::unpack)
}

/// Rank 0's part of [`job`].
pub fn plan(
    members: &[Member],
    placement: &Placement,
    options: &DeviceOptions,
    make_job: impl FnOnce(&Selection) -> Result<Job, Error>,
) -> Result<PackedJob, Error> {
    let devices = members.iter().enumerate().map(|(rank, member)| member.as_rank(rank)).collect_vec();
    let (mut machine, slots) = merge_job(&devices, placement);
    if slots.len() <= MAX_PAIRED_RANKS {
        machine.link_nvlink_domains();
    }
    let selection = Selection::joined(&machine, slots, options.path)?;
    let mut job = make_job(&selection)?;
    job.document.findings.extend(too_many_ranks(&selection, &job.cases));
    let first_of_each_node = members.iter().enumerate().filter(|&(rank, _)| placement.nodes[rank] == rank);
    let installed: usize = first_of_each_node.map(|(_, member)| member.machine.gpu_counts().installed).sum();
    job.gpus.installed = installed.max(job.gpus.visible);
    for case in job.cases.iter_mut().filter(|case| case.refusal.is_none()) {
        case.refusal = case.time_slices();
    }
    schedule::arrange(&mut job, &selection.ranks);
    Ok(PackedJob::new(job, selection.ranks))
}

/// Says why a job that is all in one NVLink domain has no collectives of ours.
fn too_many_ranks(selection: &Selection, cases: &[Case]) -> Option<Finding> {
    let is_one_domain = selection.spans_nodes && selection.domains(&selection.ranks).len() == 1;
    let has_collective =
        cases.iter().any(|case| case.keys().first().is_some_and(|key| key.spec.collective().is_some()));
    let facts = Facts::LibraryCarries { ranks: selection.ranks.len(), most: MAX_RANKS };
    (is_one_domain && selection.ranks.len() > MAX_RANKS && has_collective).then(|| Finding::new(Severity::Note, facts))
}
