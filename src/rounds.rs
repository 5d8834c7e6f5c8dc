//! Schedules: who meets whom in which round, so that many can be measured at the same time.

use itertools::Itertools;
use std::collections::HashSet;
use std::hash::Hash;

/// The round of a round-robin among `count` in which two of them meet. There are `count - 1`, or `count` if it is odd.
pub fn round_of(one: usize, other: usize, count: usize) -> usize {
    // The circle method: two meet in the round of their sum. The last one meets whoever that would pair with itself.
    let rounds = count.next_multiple_of(2) - 1;
    let low = one.min(other);
    let high = one.max(other);
    (low + if high == rounds { low } else { high }) % rounds
}

/// Every pair once, in the fewest rounds of disjoint pairs.
pub fn all_pairs(count: usize) -> Vec<Vec<[usize; 2]>> {
    let mut rounds = vec![Vec::new(); count.next_multiple_of(2).saturating_sub(1)];
    for [one, other] in (0..count).array_combinations() {
        rounds[round_of(one, other, count)].push([one, other]);
    }
    rounds.retain(|round| !round.is_empty());
    rounds
}

/// Rounds of disjoint pairs at distances 1, 2, 4 and so on, which cross each level of a tree of switches in turn.
/// Those without a partner at a distance are paired with each other.
pub fn doubling_pairs(count: usize) -> Vec<Vec<[usize; 2]>> {
    let mut met = HashSet::new();
    let round = |distance: usize| {
        let (matched, left): (Vec<_>, Vec<_>) = (0..count).partition(|one| one ^ distance < count);
        let apart = matched.into_iter().filter(|one| one & distance == 0).map(|one| [one, one + distance]);
        apart
            .chain(left.into_iter().tuples().map(|(one, other)| [one, other]))
            .filter(|&pair| met.insert(pair))
            .collect_vec()
    };
    (0..usize::BITS).map(|power| 1 << power).take_while(|&distance| distance < count).map(round).collect()
}

/// Puts each item in the first round in which nothing that it `needs` is taken.
pub fn pack<T, R: Eq + Hash>(items: impl IntoIterator<Item = T>, needs: impl Fn(&T) -> Vec<R>) -> Vec<Vec<T>> {
    let mut rounds: Vec<(HashSet<R>, Vec<T>)> = Vec::new();
    for item in items {
        let needs = needs(&item);
        let free = rounds.iter().position(|(taken, _)| !needs.iter().any(|need| taken.contains(need)));
        let at = free.unwrap_or_else(|| {
            rounds.push(Default::default());
            rounds.len() - 1
        });
        rounds[at].0.extend(needs);
        rounds[at].1.push(item);
    }
    rounds.into_iter().map(|(_, items)| items).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_disjoint_and_never_repeat(rounds: &[Vec<[usize; 2]>], count: usize) -> bool {
        rounds.iter().all(|round| round.iter().flatten().all_unique())
            && rounds.iter().flatten().all(|&[one, other]| one < other && other < count)
            && rounds.iter().flatten().all_unique()
    }

    #[test]
    fn all_pairs_meet_once_in_as_many_rounds_as_there_are_partners() {
        for count in (0..20).chain([72]) {
            let rounds = all_pairs(count);
            assert!(are_disjoint_and_never_repeat(&rounds, count), "{count}");
            assert_eq!(rounds.concat().len(), count * count.saturating_sub(1) / 2);
            assert_eq!(rounds.len(), if count < 2 { 0 } else { count - 1 + count % 2 });
        }
    }

    #[test]
    fn doubling_takes_a_logarithm_of_rounds_and_leaves_nobody_out() {
        for count in (2..70_usize).chain([1000, 1024, 1025]) {
            let rounds = doubling_pairs(count);
            assert!(are_disjoint_and_never_repeat(&rounds, count), "{count}");
            assert_eq!(rounds.len(), count.next_power_of_two().ilog2() as usize);
            assert_eq!(rounds.iter().flatten().flatten().unique().count(), count);
        }
        assert!(doubling_pairs(1024).iter().all(|round| round.len() == 512));
    }

    #[test]
    fn items_that_need_the_same_thing_keep_their_order_in_different_rounds() {
        let rounds = pack(["ab", "bc", "cd", "ab", "e"], |item| item.chars().collect());
        assert_eq!(rounds, [vec!["ab", "cd", "e"], vec!["bc"], vec!["ab"]]);
    }
}
