//! Operations, numbered as the search meets them.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::case::{NEVER, Span};
use crate::groups::Groups;

/// Definite operations come first, in order of return: the search's position is the number of
/// the one that is due. Each number after those is a *spare*: all time-outs with one effect.
pub(crate) struct Timeline {
    /// A spare has the span of its first member. Sources are subscripts of the given spans.
    pub spans: Vec<Span>,
    /// The definite operations in order of their calls.
    pub by_call: Vec<u32>,
    /// The call and the source of each spare's members, in order.
    members: Groups<(u32, u32)>,
}

impl Timeline {
    /// Equal returns are ordered by `tie`. Time-outs with an equal `effect` are interchangeable,
    /// and those with none are left out.
    pub fn new<E: Eq + Hash>(
        given: &[Span],
        tie: impl Fn(usize) -> u32,
        effect: impl Fn(usize) -> Option<E>,
    ) -> Self {
        let numbered = given.iter().zip(0..).map(|(&span, source)| Span { source, ..span });
        let (mut spans, mut timeouts) = (Vec::with_capacity(given.len()), Vec::new());
        for span in numbered {
            if span.is_definite() { spans.push(span) } else { timeouts.push(span) }
        }
        sort_nearly_sorted(&mut spans, |span| (span.done, tie(span.source as usize)));
        let mut by_call = vec![NEVER; given.len()];
        for (op, span) in (0..).zip(&spans) {
            by_call[span.source as usize] = op;
        }
        by_call.retain(|&op| op != NEVER);
        sort_nearly_sorted(&mut by_call, |&op| spans[op as usize].call);

        timeouts.sort_by_key(|span| span.call);
        let mut spares = FxHashMap::default();
        let mut file = |span: &Span| {
            let spare = *spares.entry(effect(span.source as usize)?).or_insert_with(|| {
                spans.push(*span);
                (spans.len() - 1 - by_call.len()) as u32
            });
            Some((spare, (span.call, span.source)))
        };
        let members: Vec<_> = timeouts.iter().filter_map(&mut file).collect();
        Timeline { members: Groups::new(spares.len(), members.iter().copied()), spans, by_call }
    }

    /// How many operations are definite.
    pub fn end(&self) -> u32 {
        self.by_call.len() as u32
    }

    /// The numbers of the spares, in order of their first calls.
    pub fn spares(&self) -> std::ops::Range<u32> {
        self.end()..self.spans.len() as u32
    }

    /// Whether any spare was called before `time`.
    pub fn has_spares(&self, time: u32) -> bool {
        self.spares().next().is_some_and(|spare| self.call(spare) < time)
    }

    pub fn call(&self, op: u32) -> u32 {
        self.spans[op as usize].call
    }

    pub fn done(&self, op: u32) -> u32 {
        self.spans[op as usize].done
    }

    /// How many members of `spare` were called before `time`.
    pub fn called(&self, spare: u32, time: u32) -> u32 {
        self.members[spare - self.end()].partition_point(|&(call, _)| call < time) as u32
    }

    /// Turns an order of these numbers into one of sources. Each use of a spare takes its next
    /// member.
    pub fn sources(&self, mut order: Vec<u32>) -> Vec<u32> {
        let mut used = vec![0; self.members.count()];
        for op in &mut order {
            *op = match op.checked_sub(self.end()) {
                None => self.spans[*op as usize].source,
                Some(spare) => {
                    used[spare as usize] += 1;
                    self.members[spare][used[spare as usize] - 1].1
                }
            };
        }
        order
    }
}

/// A stable sort. With few clients returns are nearly in the order of calls, and insertion is
/// several times faster than the standard sort.
fn sort_nearly_sorted<T: Copy, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut shifts = 0;
    for next in 1..items.len() {
        let (item, mut at) = (items[next], next);
        while at > 0 && key(&items[at - 1]) > key(&item) {
            items[at] = items[at - 1];
            at -= 1;
        }
        items[at] = item;
        shifts += next - at;
        if shifts > 16 * (next + 16) {
            return items.sort_by_key(key);
        }
    }
}
