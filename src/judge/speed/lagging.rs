//! Finds the links of a group that are slower than the rest, and whether one GPU is to blame.
//!
//! A virtual machine hides sockets and switches, so PCIe pairs that look alike fall into a faster and a slower set.
//! That gives every GPU the same mix of fast and slow links, which a fault does not.

use super::comparable::{Group, Medium, Reading, against_the_rest, upper_quartile};
use crate::model::Endpoint;
use itertools::Itertools;
use std::collections::BTreeMap;

/// The most that a host link loses by leading to the other socket.
const REMOTE_SOCKET: f64 = 1.6;

pub struct Laggard<'a> {
    pub reading: Reading<'a>,
    /// The speed of comparable links.
    pub usual: f64,
    /// For its sender and its receiver, whether all of that GPU's links in this direction lag.
    pub whole_gpu: [bool; 2],
}

/// For the GPUs at one side of some links, each GPU's links from the fastest down.
struct LinksByGpu<'a, 'b>(BTreeMap<&'b Endpoint, Vec<&'b Reading<'a>>>);

impl<'a, 'b> LinksByGpu<'a, 'b> {
    fn of(readings: &[&'b Reading<'a>], side: usize) -> Self {
        let fastest_first = readings.iter().sorted_by(|one, other| other.speed.total_cmp(&one.speed));
        let mut by_gpu: BTreeMap<_, Vec<_>> = BTreeMap::new();
        fastest_first.for_each(|&reading| by_gpu.entry(reading.end(side)).or_default().push(reading));
        Self(by_gpu)
    }

    /// The usual speed of a GPU's fastest link (`place` 0), second fastest, and so on.
    fn usual(&self, place: usize) -> f64 {
        upper_quartile(self.0.values().filter_map(|links| Some(links.get(place)?.speed))).unwrap_or(0.0)
    }

    /// The GPUs of which even the best link lags.
    fn all_slow(&self) -> Vec<&'b Endpoint> {
        let best = self.usual(0);
        let slow = self.0.iter().filter(|(_, links)| links.len() > 1 && links.iter().all(|link| link.lags(best)));
        slow.map(|(&gpu, _)| gpu).collect()
    }

    /// The GPUs whose mix of links is worse than that of the others.
    fn irregular(&self) -> Vec<&'b Endpoint> {
        let usual: Vec<_> = (0..self.0.values().map(Vec::len).max().unwrap_or(0)).map(|at| self.usual(at)).collect();
        let odd = self.0.iter().filter(|(_, links)| links.iter().zip(&usual).any(|(link, &usual)| link.lags(usual)));
        odd.map(|(&gpu, _)| gpu).collect()
    }
}

fn between_gpus<'a>(readings: &[&Reading<'a>], may_split: bool) -> Vec<Laggard<'a>> {
    let by_gpu = [0, 1].map(|side| LinksByGpu::of(readings, side));
    let slow_gpus = by_gpu.each_ref().map(LinksByGpu::all_slow);
    let whole_gpu = |reading: &Reading| [0, 1].map(|side| slow_gpus[side].contains(&reading.end(side)));
    let (of_slow_gpus, rest): (Vec<&Reading>, Vec<_>) = readings.iter().partition(|link| whole_gpu(link) != [false; 2]);

    let irregular = [0, 1].map(|side| LinksByGpu::of(&rest, side).irregular());
    let is_odd = |reading: &Reading| (0..2).all(|side| irregular[side].contains(&reading.end(side)));
    let single =
        against_the_rest(&rest).into_iter().filter(|&(link, usual)| link.lags(usual) && (!may_split || is_odd(link)));
    let usual = by_gpu[0].usual(0).max(by_gpu[1].usual(0));
    let all = of_slow_gpus.into_iter().map(|reading| (reading, usual)).chain(single);
    all.map(|(reading, usual)| Laggard { reading: reading.clone(), usual, whole_gpu: whole_gpu(reading) }).collect()
}

fn host_links<'a>(readings: &[&Reading<'a>]) -> Vec<Laggard<'a>> {
    let sorted = against_the_rest(readings);
    let slower_half = sorted.get((sorted.len() / 2).saturating_sub(1)).filter(|_| sorted.len() >= 4);
    let is_remote = |reading: &Reading, usual: f64| {
        usual / reading.best <= REMOTE_SOCKET
            && slower_half.is_some_and(|(best_of_it, _)| !reading.lags(best_of_it.speed))
    };
    let slow = sorted.iter().filter(|&&(reading, usual)| reading.lags(usual) && !is_remote(reading, usual));
    slow.map(|&(reading, usual)| Laggard { reading: reading.clone(), usual, whole_gpu: [false; 2] }).collect()
}

pub fn laggards<'a>(group: &Group<'a>) -> Vec<Laggard<'a>> {
    let readings: Vec<_> = group.readings.iter().collect();
    match group.medium {
        Medium::Link(class) => between_gpus(&readings, !class.is_fabric()),
        Medium::FromHost | Medium::ToHost => host_links(&readings),
    }
}
