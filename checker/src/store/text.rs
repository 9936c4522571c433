//! Appends as moves between numbered values.
//!
//! A read spells out the appends in it. So the only strings that matter are those on the way from
//! a written value to a compared one, and every other append leaves a value that nothing sees.

use rustc_hash::FxHashMap;

use super::dense::Dense;
use super::{Effect, Store};
use crate::groups::Groups;

/// Appending `suffix` to `from` gives `to`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub from: u32,
    pub suffix: u32,
    pub to: u32,
}

/// Tells which values appends can turn into which.
///
/// Edges are found in alphabetical order of their results, so those below one value are neighbours.
#[derive(Default)]
pub(super) struct Prefixes {
    /// By value: the subscript of an edge into it, and the first and the last of those below it.
    ranks: Vec<(Option<u32>, u32, u32)>,
}

impl Prefixes {
    pub fn new(dense: &Dense) -> Self {
        let mut ranks = vec![(None, u32::MAX, 0); dense.value_count];
        for (rank, edge) in (0..dense.edges.len() as u32).zip(&dense.edges).rev() {
            ranks[edge.to as usize].0 = Some(rank);
            let (last, from) =
                (ranks[edge.to as usize].2.max(rank), &mut ranks[edge.from as usize]);
            (from.1, from.2) = (rank, from.2.max(last));
        }
        Prefixes { ranks }
    }

    /// It may err toward yes.
    pub fn leads(&self, from: u32, to: u32) -> bool {
        let (_, first, last) = self.ranks[from as usize];
        from == to || self.ranks[to as usize].0.is_some_and(|rank| (first..=last).contains(&rank))
    }
}

/// Strings and their numbers.
#[derive(Default)]
struct Words<'a> {
    numbers: FxHashMap<&'a [u8], u32>,
    /// In order, each once.
    lengths: Vec<usize>,
}

impl<'a> FromIterator<(&'a [u8], u32)> for Words<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], u32)>>(words: I) -> Self {
        let numbers: FxHashMap<_, _> = words.into_iter().collect();
        let mut lengths: Vec<_> = numbers.keys().map(|word| word.len()).collect();
        lengths.sort_unstable();
        lengths.dedup();
        Words { numbers, lengths }
    }
}

/// Finds the edges of `dense`.
pub(super) fn connect(store: &Store, dense: &mut Dense) {
    let accesses = &dense.accesses.items;
    let by_key = Groups::new(dense.initial.len(), accesses.iter().map(|a| a.key).zip(0..));
    let word = |value: u32| Some((store.text(dense.ids[value as usize])?.as_bytes(), value));
    let mut is_wanted = vec![false; dense.value_count];
    for (key, &initial) in (0..).zip(&dense.initial) {
        let effects = || by_key[key].iter().map(|&at: &u32| accesses[at as usize].effect);
        let suffix = |effect| if let Effect::Append(suffix) = effect { word(suffix) } else { None };
        let suffixes: Words = effects().filter_map(suffix).collect();
        if suffixes.lengths.is_empty() {
            continue;
        }
        let starts =
            effects().filter_map(Effect::writes).chain([initial]).filter_map(word).collect();
        let is_new = |&value: &u32| !std::mem::replace(&mut is_wanted[value as usize], true);
        let mut targets: Vec<_> =
            effects().filter_map(Effect::compares).filter(is_new).filter_map(word).collect();
        targets.sort_unstable();
        parse(&targets, &starts, &suffixes, &mut dense.value_count, &mut dense.edges);
    }
    is_wanted.resize(dense.value_count, false);
    for edge in dense.edges.iter().rev() {
        is_wanted[edge.from as usize] |= is_wanted[edge.to as usize];
    }
    dense.edges.retain(|edge| is_wanted[edge.to as usize]);
}

/// Finds every way to spell a prefix of the sorted `targets`, looking at each prefix once.
fn parse(
    targets: &[(&[u8], u32)],
    starts: &Words,
    suffixes: &Words,
    value_count: &mut usize,
    edges: &mut Vec<Edge>,
) {
    // The value of each prefix of the previous target, by length, if it can be spelled.
    let mut reached = vec![starts.numbers.get(&b""[..]).copied()];
    let mut previous: &[u8] = b"";
    for &(target, value) in targets {
        let shared = match target.starts_with(previous) {
            true => previous.len(),
            false => previous.iter().zip(target).take_while(|(a, b)| a == b).count(),
        };
        reached.truncate(shared + 1);
        for end in shared + 1..=target.len() {
            let may_start = starts.lengths.binary_search(&end).is_ok();
            let mut here = may_start.then(|| starts.numbers.get(&target[..end]).copied()).flatten();
            for start in suffixes.lengths.iter().map_while(|&length| end.checked_sub(length)) {
                if let Some(from) = reached[start]
                    && let Some(&suffix) = suffixes.numbers.get(&target[start..end])
                {
                    let to = *here.get_or_insert_with(|| {
                        *value_count += usize::from(end < target.len());
                        if end < target.len() { *value_count as u32 - 1 } else { value }
                    });
                    edges.push(Edge { from, suffix, to });
                }
            }
            reached.push(here);
        }
        previous = target;
    }
}
