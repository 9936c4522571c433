//! The weakenings of a store.
//!
//! All rest on one fact. Take a valid order and remove a mutation: the order stays valid if no
//! remaining observation stood between it and the next overwrite of its key. So a mutation may go
//! if no observation *could* have seen it, by value and by time, or if those that could go too.
//!
//! No weakening leaves an observation without a source that was called in time. That would be
//! sound, but it would show a read of something not yet written.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::dense::Dense;
use super::{Access, Effect, Store};
use crate::case::{NEVER, Span, Step, nearest};
use crate::groups::Groups;

/// A stretch of time that holds several others.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Hull(u32, u32);

impl Hull {
    const EMPTY: Hull = Hull(NEVER, 0);

    fn add(&mut self, other: Hull) {
        *self = Hull(self.0.min(other.0), self.1.max(other.1));
    }

    fn meets(self, other: Hull) -> bool {
        self.0 < other.1 && other.0 < self.1
    }
}

pub(super) fn apply<'h>(store: &Store<'h>, step: Step, pieces: Range<usize>) -> Option<Store<'h>> {
    let chosen = || (0..store.accesses.items.len()).map(|at| pieces.contains(&at)).collect();
    match step {
        Step::Drop => Some(View::new(store).drop(chosen())),
        Step::Unwrite => Some(View::new(store).unwrite(chosen())),
        Step::Erase => erase(store, pieces),
        Step::Unconfirm => {
            let is_chosen = |op: usize| pieces.contains(&store.accesses.range(op as u32).start);
            let span = |op, span| if is_chosen(op) { Span { done: NEVER, ..span } } else { span };
            Some(store.rewrite(span, |_, effect| Some(effect)))
        }
        Step::Restart => None,
    }
}

pub(super) fn cut<'h>(store: &Store<'h>, time: u32) -> Store<'h> {
    let open = store.rewrite(|_, span| span.until(time), |_, effect| Some(effect));
    let is_early: Vec<_> = open.access_spans().iter().map(|span| span.call < time).collect();
    forget(&open, &is_early, &is_early)
}

/// With `project`, the only observations kept are of values that the operations at `times` have.
pub(super) fn around<'h>(
    store: &Store<'h>,
    times: &[u32],
    count: usize,
    project: bool,
) -> Store<'h> {
    let (spans, accesses) = (store.access_spans(), &store.accesses.items);
    let values = |at: usize| {
        let Access { key, effect } = accesses[at];
        effect.compares().into_iter().chain(effect.writes()).map(move |value| (key, value))
    };
    let central = (0..spans.len()).filter(|&at| times.contains(&spans[at].done));
    let central: FxHashSet<_> = central.flat_map(values).collect();
    let keys: FxHashSet<_> = central.iter().map(|&(key, _)| key).collect();
    let is_related = |at: usize| match accesses[at].effect.compares() {
        Some(_) => values(at).any(|value| central.contains(&value)),
        None => keys.contains(&accesses[at].key),
    };
    let mut is_near = vec![false; spans.len()];
    for observes in [false, true] {
        let candidates = spans.iter().copied().enumerate().filter(|&(at, span)| {
            accesses[at].effect.compares().is_some() == observes
                && span.is_definite()
                && (!project || is_related(at))
        });
        nearest(candidates, times, count).into_iter().for_each(|at| is_near[at] = true);
    }
    focus(store, &spans, &is_near)
}

pub(super) fn after<'h>(store: &Store<'h>, time: u32) -> Store<'h> {
    let spans = store.access_spans();
    focus(store, &spans, &spans.iter().map(|span| span.call > time).collect::<Vec<_>>())
}

/// Keeps some accesses, and for each observation the last mutations that surely came before it.
fn focus<'h>(store: &Store<'h>, spans: &[Span], is_near: &[bool]) -> Store<'h> {
    let accesses = &store.accesses.items;
    let mut mutations: Vec<_> =
        (0..spans.len()).filter(|&at| accesses[at].effect.mutates()).collect();
    mutations.sort_by_key(|&at| spans[at].done);
    let mut mutations = mutations.into_iter().peekable();
    let (mut is_kept, mut latest) = (is_near.to_vec(), FxHashMap::default());
    for at in (0..spans.len()).filter(|&at| is_near[at] && accesses[at].effect.compares().is_some())
    {
        while let Some(earlier) = mutations.next_if(|&m| spans[m].done < spans[at].call) {
            let Access { key, effect } = accesses[earlier];
            let slot = latest.entry((key, effect.writes().is_some())).or_insert(earlier);
            *slot = earlier.max(*slot);
        }
        for overwrites in [false, true] {
            latest.get(&(accesses[at].key, overwrites)).inspect(|&&at| is_kept[at] = true);
        }
    }
    forget(store, is_near, &is_kept)
}

/// Drops the observations that are not `observed`, then all that it can of what is not `kept`.
fn forget<'h>(store: &Store<'h>, observed: &[bool], kept: &[bool]) -> Store<'h> {
    // Most of a long history can go by value alone, before the costlier look at time. That does
    // not hold for a key with appends or mismatches, whose every mutation might be seen.
    let (mut needed, mut open_keys) = (FxHashSet::default(), FxHashSet::default());
    for (&Access { key, effect }, &is_observed) in store.accesses.items.iter().zip(observed) {
        match effect {
            Effect::Append(_) => _ = open_keys.insert(key),
            _ if !is_observed => {}
            Effect::Differs(_) => _ = open_keys.insert(key),
            _ => needed.extend(effect.needs().map(|value| (key, value))),
        }
    }
    let mut chosen = Vec::new();
    let keep = |at: usize, effect: Effect| {
        let key = store.accesses.items[at].key;
        let effect = if observed[at] { effect } else { effect.blind()? };
        let is_needed = || effect.writes().is_some_and(|value| needed.contains(&(key, value)));
        (kept[at] || open_keys.contains(&key) || is_needed()).then(|| {
            chosen.push(!kept[at]);
            effect
        })
    };
    let blind = store.rewrite(|_, span| span, keep);
    View::new(&blind).drop(chosen)
}

/// A store with its accesses in a row.
struct View<'a, 'h> {
    store: &'a Store<'h>,
    dense: Dense,
    spans: Vec<Span>,
    /// By key.
    appends: Vec<bool>,
}

/// When each thing could be observed. A thing is a value, or a suffix within one.
struct Watch {
    things: Vec<Hull>,
    /// By thing, the first return among its observers.
    seen_by: Vec<u32>,
    /// By key, with the value that they all compare, if there is just one.
    mismatches: Vec<(Hull, Option<u32>)>,
}

impl Watch {
    fn add(&mut self, thing: usize, hull: Hull, seen_by: u32) {
        self.things[thing].add(hull);
        self.seen_by[thing] = self.seen_by[thing].min(seen_by);
    }
}

impl<'a, 'h> View<'a, 'h> {
    fn new(store: &'a Store<'h>) -> Self {
        let dense = Dense::new(store);
        let appends = dense.keys_with(|effect| matches!(effect, Effect::Append(_)));
        View { store, spans: store.access_spans(), dense, appends }
    }

    /// The thing that an access puts in place.
    fn product(&self, at: usize) -> Option<usize> {
        match self.dense.accesses.items[at].effect {
            Effect::Append(suffix) => Some(self.dense.value_count + suffix as usize),
            effect => effect.writes().map(|value| value as usize),
        }
    }

    /// For each access, when its effect could be in place: until an overwrite that is not
    /// `chosen` has surely followed.
    fn lifetimes(&self, chosen: &[bool]) -> Vec<Hull> {
        let accesses = &self.dense.accesses.items;
        let covers = (0..accesses.len())
            .filter(|&at| !chosen[at] && accesses[at].effect.writes().is_some())
            .map(|at| (accesses[at].key, (self.spans[at].call, self.spans[at].done)));
        let mut covers = Groups::new(self.dense.initial.len(), covers);
        for key in 0..covers.count() as u32 {
            let mut first_return = NEVER;
            for (_, done) in covers.get_mut(key).iter_mut().rev() {
                first_return = first_return.min(*done);
                *done = first_return;
            }
        }
        let lifetime = |(access, span): (&Access, &Span)| {
            let covers = &covers[access.key];
            let later = covers.get(covers.partition_point(|&(call, _)| call < span.done));
            Hull(span.call, later.map_or(NEVER, |&(_, done)| done))
        };
        accesses.iter().zip(&self.spans).map(lifetime).collect()
    }

    /// By access, whether it is a timed-out write that no mismatch needs. Writes of values that
    /// nothing compares are interchangeable, so one for each mismatch is enough: the first called.
    fn surplus(&self) -> Vec<bool> {
        let accesses = &self.dense.accesses;
        let mut is_compared = vec![false; self.dense.value_count];
        let mut mismatches = vec![0i64; self.dense.initial.len()];
        for &Access { key, effect } in &accesses.items {
            effect.compares().inspect(|&value| is_compared[value as usize] = true);
            mismatches[key as usize] += i64::from(matches!(effect, Effect::Differs(_)));
        }
        let mut is_surplus = vec![false; accesses.items.len()];
        for (op, _) in (0..).zip(&self.store.spans).filter(|(_, span)| !span.is_definite()) {
            if let [Access { key, effect: Effect::Write(value) }] = accesses[op]
                && !is_compared[value as usize]
                && !self.appends[key as usize]
            {
                mismatches[key as usize] -= 1;
                is_surplus[accesses.range(op).start] = mismatches[key as usize] < 0;
            }
        }
        is_surplus
    }

    /// Adds an access's observation. Nothing that happens after `end` matters.
    fn watch(&self, watch: &mut Watch, at: usize, end: u32) {
        let Access { key, effect } = self.dense.accesses.items[at];
        let hull = Hull(self.spans[at].call, self.spans[at].done.min(end));
        if let Effect::Differs(value) = effect {
            let (all, only) = &mut watch.mismatches[key as usize];
            let is_only = *all == Hull::EMPTY || *only == Some(value);
            *only = (is_only && !self.appends[key as usize]).then_some(value);
            all.add(hull);
        } else if let Some(value) = effect.needs() {
            watch.add(value as usize, hull, hull.1);
        }
    }

    /// Drops the `chosen` observations, and the chosen mutations that no other could have seen.
    fn drop(&self, mut chosen: Vec<bool>) -> Store<'h> {
        let (dense, lifetimes) = (&self.dense, self.lifetimes(&chosen));
        let is_surplus = self.surplus();
        let end = self.spans.iter().filter(|s| s.is_definite()).map(|s| s.done).max().unwrap_or(0);
        let mut watch = Watch {
            things: vec![Hull::EMPTY; 2 * dense.value_count],
            seen_by: vec![NEVER; 2 * dense.value_count],
            mismatches: vec![(Hull::EMPTY, None); dense.initial.len()],
        };
        (0..chosen.len()).filter(|&at| !chosen[at]).for_each(|at| self.watch(&mut watch, at, end));
        // A `cas` that must stay is one more observation, so go on until nothing changes.
        loop {
            for edge in dense.edges.iter().rev() {
                let (hull, seen_by) =
                    (watch.things[edge.to as usize], watch.seen_by[edge.to as usize]);
                watch.add(edge.from as usize, hull, seen_by);
                watch.add(dense.value_count + edge.suffix as usize, hull, seen_by);
            }
            let mut is_settled = true;
            for at in (0..chosen.len()).rev() {
                let Some(product) = self.product(at).filter(|_| chosen[at]) else { continue };
                let (mismatches, only) = watch.mismatches[dense.accesses.items[at].key as usize];
                if watch.things[product].meets(lifetimes[at])
                    || (only != Some(product as u32)
                        && !is_surplus[at]
                        && mismatches.meets(lifetimes[at]))
                {
                    (chosen[at], is_settled) = (false, false);
                    self.watch(&mut watch, at, end);
                }
            }
            if is_settled {
                for at in self.last_sources(&chosen, &watch) {
                    (chosen[at], is_settled) = (false, false);
                    self.watch(&mut watch, at, end);
                }
            }
            if is_settled {
                return self
                    .store
                    .rewrite(|_, span| span, |at, effect| (!chosen[at]).then_some(effect));
            }
        }
    }

    /// By thing, the call of its first source that is not `chosen`.
    fn first_sources(&self, chosen: &[bool]) -> Vec<u32> {
        let mut calls = vec![NEVER; 2 * self.dense.value_count];
        for at in (0..chosen.len()).rev().filter(|&at| !chosen[at]) {
            self.product(at).inspect(|&thing| calls[thing] = self.spans[at].call);
        }
        self.dense.initial.iter().for_each(|&value| calls[value as usize] = 0);
        calls
    }

    /// A source for each observed thing that would have none in time: the last that is in time,
    /// or else the first of all.
    fn last_sources(&self, chosen: &[bool], watch: &Watch) -> Vec<usize> {
        let (first, mut sources) = (self.first_sources(chosen), FxHashMap::default());
        for (at, thing) in (0..chosen.len()).filter_map(|at| Some((at, self.product(at)?))) {
            let (seen_by, call) = (watch.seen_by[thing], self.spans[at].call);
            if seen_by < first[thing] && call < seen_by {
                sources.insert(thing, at);
            } else if seen_by < NEVER && first[thing] == NEVER {
                sources.entry(thing).or_insert(at);
            }
        }
        sources.into_values().collect()
    }

    /// Drops the `chosen` writes, and every observation that could have seen one.
    fn unwrite(&self, mut chosen: Vec<bool>) -> Store<'h> {
        let accesses = &self.dense.accesses.items;
        for (chosen, access) in chosen.iter_mut().zip(accesses) {
            *chosen &= access.effect.mutates() && !self.appends[access.key as usize];
        }
        let (lifetimes, first) = (self.lifetimes(&chosen), self.first_sources(&chosen));
        let mut by_value = vec![Hull::EMPTY; self.dense.value_count];
        let mut by_key = vec![Hull::EMPTY; self.dense.initial.len()];
        for (at, value) in (0..chosen.len()).filter_map(|at| Some((at, self.product(at)?))) {
            if chosen[at] {
                by_value[value].add(lifetimes[at]);
                by_key[accesses[at].key as usize].add(lifetimes[at]);
            }
        }
        let keep = |at: usize, effect: Effect| {
            let lost = match accesses[at].effect.needs().map(|value| value as usize) {
                Some(value) if by_value[value] == Hull::EMPTY => Hull::EMPTY,
                Some(value) if first[value] >= self.spans[at].done => Hull(0, NEVER),
                Some(value) => by_value[value],
                None => by_key[accesses[at].key as usize],
            };
            let saw = lost.meets(Hull(self.spans[at].call, self.spans[at].done));
            if saw { effect.blind() } else { Some(effect) }.filter(|_| !chosen[at])
        };
        self.store.rewrite(|_, span| span, keep)
    }
}

/// Drops every append of some suffixes, and takes those out of every read.
///
/// This is sound where each read can be spelled in only one way and nothing else compares.
fn erase<'h>(store: &Store<'h>, pieces: Range<usize>) -> Option<Store<'h>> {
    let dense = Dense::new(store);
    let accesses = &dense.accesses.items;
    let mut is_barred = dense.keys_with(|e| matches!(e, Effect::Cas(..) | Effect::Differs(_)));
    let mut spellings = vec![0; dense.value_count];
    let starts = accesses.iter().filter_map(|access| access.effect.writes());
    starts.chain(dense.initial.iter().copied()).for_each(|value| spellings[value as usize] = 1);
    let mut last_edge = vec![None; dense.value_count];
    for edge in &dense.edges {
        spellings[edge.to as usize] =
            2.min(spellings[edge.to as usize] + spellings[edge.from as usize]);
        last_edge[edge.to as usize] = Some(edge);
    }
    for access in accesses {
        let is_ambiguous = access.effect.needs().is_some_and(|v| spellings[v as usize] > 1);
        is_barred[access.key as usize] |= is_ambiguous;
    }
    let suffix = |access: &Access| match access.effect {
        Effect::Append(suffix) if !is_barred[access.key as usize] => Some(suffix),
        _ => None,
    };
    let erased: FxHashSet<u32> = accesses[pieces].iter().filter_map(suffix).collect();
    if erased.is_empty() {
        return None;
    }

    let text = |value: u32| store.text(dense.ids[value as usize]);
    let known = (1..dense.ids.len()).filter_map(|v| Some((text(v as u32)?.into(), dense.ids[v])));
    let mut ids: FxHashMap<String, u32> = known.chain([(String::new(), 0)]).collect();
    let mut made = Vec::clone(&store.made);
    let keep = |at: usize, effect| match accesses[at].effect {
        Effect::Append(suffix) if erased.contains(&suffix) => None,
        Effect::Read(mut value) if last_edge[value as usize].is_some() => {
            let mut words = Vec::new();
            while let Some(edge) = last_edge[value as usize] {
                words.extend(Some(edge.suffix).filter(|suffix| !erased.contains(suffix)));
                value = edge.from;
            }
            let string = words.into_iter().chain([value]).rev().filter_map(text).collect();
            Some(Effect::Read(*ids.entry(string).or_insert_with_key(|string| {
                made.push(string.clone());
                store.source.value_count() + made.len() as u32 - 1
            })))
        }
        _ => Some(effect),
    };
    let erased = store.rewrite(|_, span| span, keep);
    Some(Store { made: Arc::new(made), ..erased })
}
