//! What can be worked out before the search. Nothing here changes which histories are valid.
//!
//! - A transaction becomes one net effect for each key.
//! - Values that nothing compares become one value, and an append that nothing shows writes it.
//! - *Promotion:* the only source of a value that somebody saw did happen, before that observer
//!   returned. If it is an append, it found exactly the string before it, and so is a `cas`.
//! - A time-out that could only do harm is dropped.

use rustc_hash::FxHashMap;

use super::dense::{Dense, UNSEEN};
use super::text::{Edge, Prefixes};
use super::{Access, Effect, Store};
use crate::case::{NEVER, Span};
use crate::groups::Groups;
use crate::search::{Outlook, Timeline};

/// Where a value can come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Nowhere,
    Start,
    /// From one operation, which finds this value if it appends.
    One(u32, u32),
    Many,
}

impl Origin {
    fn add(&mut self, other: Origin) {
        *self = if *self == Origin::Nowhere { other } else { Origin::Many };
    }
}

/// Operations have the timeline's numbers; keys and values are dense.
pub(super) struct Problem {
    pub timeline: Timeline,
    /// At most one for each key.
    pub accesses: Groups<Access>,
    /// By key.
    pub initial: Vec<u32>,
    /// By key: whether a mismatch makes even an unseen value useful.
    pub has_mismatch: Vec<bool>,
    /// By value: whether it can never come back once it is replaced.
    pub is_unique: Vec<bool>,
    /// The definite operations that need each unique value, in order of return.
    pub needers: Groups<u32>,
    /// The result of a value and a suffix, for those appends that are left.
    pub joins: FxHashMap<(u32, u32), u32>,
    pub prefixes: Prefixes,
}

impl Problem {
    pub fn new(store: &Store) -> Self {
        let mut dense = Dense::new(store);
        net(&mut dense);
        let origins = origins(&dense);
        let mut spans = store.spans.clone();
        let ties = promote(&mut dense, &origins, &mut spans);
        let has_mismatch = dense.keys_with(|effect| matches!(effect, Effect::Differs(_)));
        let joins = merge_unseen(&mut dense);

        let is_useful = |access: &Access| match access.effect {
            Effect::Read(_) => false,
            Effect::Cas(old, _) if origins[old as usize] == Origin::Nowhere => false,
            effect => effect.writes() != Some(UNSEEN) || has_mismatch[access.key as usize],
        };
        let effect =
            |op: usize| Some(&dense.accesses[op as u32]).filter(|a| a.iter().any(is_useful));
        let timeline = Timeline::new(&spans, |op| ties.get(op).copied().unwrap_or(NEVER), effect);
        let mut accesses = Groups::with_capacity(timeline.spans.len());
        for span in &timeline.spans {
            dense.accesses[span.source].iter().for_each(|&access| accesses.items.push(access));
            accesses.close();
        }

        let is_unique: Vec<_> = origins.iter().map(|&origin| origin != Origin::Many).collect();
        let mut needs = Vec::new();
        for op in 0..timeline.end() {
            for access in &accesses[op] {
                let value = access.effect.needs().unwrap_or(UNSEEN);
                if is_unique[value as usize] {
                    needs.push((value, op));
                }
            }
        }
        let needers = Groups::new(is_unique.len(), needs.iter().copied());
        let prefixes = if joins.is_empty() { Prefixes::default() } else { Prefixes::new(&dense) };
        let initial = dense.initial;
        Problem { timeline, accesses, initial, has_mismatch, is_unique, needers, joins, prefixes }
    }

    /// The value after `effect`, if it is legal.
    #[inline]
    pub fn step(&self, value: u32, effect: Effect) -> Option<u32> {
        if let Effect::Append(suffix) = effect {
            return Some(*self.joins.get(&(value, suffix)).unwrap_or(&UNSEEN));
        }
        effect.accepts(value).then_some(effect.writes().unwrap_or(value))
    }

    /// The operations that could never be placed if `value` were replaced now.
    #[inline]
    pub fn dependants(&self, value: u32, outlook: Outlook) -> impl Iterator<Item = u32> {
        let Outlook { now, pending } = outlook;
        let open = self.needers[value].iter().rev().copied();
        open.take_while(move |&op| self.timeline.done(op) >= now)
            .filter(move |op| self.timeline.call(*op) > now || pending.binary_search(op).is_ok())
    }
}

/// Leaves each operation one access to a key.
fn net(dense: &mut Dense) {
    if dense.accesses.items.len() > dense.accesses.count() {
        let impossible = dense.value_count as u32;
        dense.value_count += 1;
        let mut netted = Groups::<Access>::with_capacity(dense.accesses.count());
        for op in 0..dense.accesses.count() as u32 {
            let steps = dense.accesses.get_mut(op);
            steps.sort_by_key(|access| access.key);
            for steps in steps.chunk_by(|a, b| a.key == b.key) {
                let effect = steps[1..].iter().fold(steps[0].effect, |sum, next| {
                    match (next.effect.writes(), sum.needs()) {
                        (Some(new), Some(old)) => Effect::Cas(old, new),
                        (Some(new), None) => Effect::Write(new),
                        _ if next.effect.needs() == sum.writes().or(sum.needs()) => sum,
                        _ => Effect::Read(impossible),
                    }
                });
                netted.items.push(Access { key: steps[0].key, effect });
            }
            netted.close();
        }
        dense.accesses = netted;
    }
    dense.accesses.items.iter_mut().for_each(|access| access.effect = access.effect.simplest());
}

fn origins(dense: &Dense) -> Vec<Origin> {
    let mut origins = vec![Origin::Nowhere; dense.value_count];
    let mut appenders =
        vec![Origin::Nowhere; if dense.edges.is_empty() { 0 } else { origins.len() }];
    dense.initial.iter().for_each(|&value| origins[value as usize] = Origin::Start);
    for op in 0..dense.accesses.count() as u32 {
        for access in &dense.accesses[op] {
            origins[access.effect.writes().unwrap_or(UNSEEN) as usize].add(Origin::One(op, UNSEEN));
            if let (false, Effect::Append(suffix)) = (appenders.is_empty(), access.effect) {
                appenders[suffix as usize].add(Origin::One(op, UNSEEN));
            }
        }
    }
    origins[UNSEEN as usize] = Origin::Many;
    for &Edge { from, suffix, to } in &dense.edges {
        origins[to as usize].add(match appenders[suffix as usize] {
            Origin::One(op, _) => Origin::One(op, from),
            _ => Origin::Many,
        });
    }
    origins
}

/// Brings returns forward. Gives ranks that put a source before its observer at equal returns.
fn promote(dense: &mut Dense, origins: &[Origin], spans: &mut [Span]) -> Vec<u32> {
    if !origins.iter().any(|origin| matches!(origin, Origin::One(..))) {
        return Vec::new();
    }
    let mut first_seen = vec![NEVER; origins.len()];
    for (op, span) in (0..).zip(&*spans) {
        for value in dense.accesses[op].iter().filter_map(|access| access.effect.needs()) {
            first_seen[value as usize] = span.done.min(first_seen[value as usize]);
        }
    }
    let mut seen: Vec<_> = first_seen.into_iter().zip(0..).filter(|&(at, _)| at != NEVER).collect();
    seen.sort_unstable();
    let (mut ties, mut rank) = (vec![NEVER; spans.len()], NEVER);
    let (mut is_traced, mut values) = (vec![false; origins.len()], Vec::<u32>::new());
    for (deadline, value) in seen {
        values.push(value);
        while let Some(value) = values.pop() {
            let Origin::One(op, found) = origins[value as usize] else { continue };
            let (span, accesses) = (&mut spans[op as usize], dense.accesses.get_mut(op));
            if std::mem::replace(&mut is_traced[value as usize], true) || span.call > deadline {
                continue;
            }
            let appends = matches!(accesses[0].effect, Effect::Append(_));
            if appends {
                accesses[0].effect = Effect::Cas(found, value);
            }
            if deadline < span.done {
                rank -= 1;
                (span.done, ties[op as usize]) = (deadline, rank);
            }
            values.extend(accesses.iter().filter_map(|access| access.effect.needs()));
        }
    }
    ties
}

/// Gives the joins of the appends that stay appends.
fn merge_unseen(dense: &mut Dense) -> FxHashMap<(u32, u32), u32> {
    let mut is_compared = vec![false; dense.value_count];
    let (mut is_appended, mut is_shown) = (is_compared.clone(), is_compared.clone());
    for access in &dense.accesses.items {
        is_compared[access.effect.compares().unwrap_or(UNSEEN) as usize] = true;
        if let Effect::Append(suffix) = access.effect {
            is_appended[suffix as usize] = true;
        }
    }
    let mut joins = FxHashMap::default();
    for edge in dense.edges.iter().filter(|edge| is_appended[edge.suffix as usize]) {
        (is_compared[edge.from as usize], is_shown[edge.suffix as usize]) = (true, true);
        joins.insert((edge.from, edge.suffix), edge.to);
    }
    let is_distinct = |value: usize| is_compared[value] || dense.initial.contains(&(value as u32));
    if dense.initial.len() == 1
        && (1..dense.value_count).all(is_distinct)
        && !is_appended.contains(&true)
    {
        return joins;
    }
    let merged = |value: u32| if is_compared[value as usize] { value } else { UNSEEN };
    for access in &mut dense.accesses.items {
        access.effect = match access.effect {
            Effect::Append(suffix) if !is_shown[suffix as usize] => Effect::Write(UNSEEN),
            Effect::Write(new) => Effect::Write(merged(new)),
            Effect::Cas(old, new) => Effect::Cas(old, merged(new)),
            other => other,
        };
    }
    joins
}
