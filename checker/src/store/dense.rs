//! A store's keys and values, numbered from zero so that they can be subscripts.

use rustc_hash::FxHashMap;

use super::text::{self, Edge};
use super::{Access, Effect, Store};
use crate::groups::Groups;

/// Any value that nothing reads or compares.
pub(super) const UNSEEN: u32 = 0;

/// Equal values under different keys get different numbers.
pub(super) struct Dense {
    /// One for one with the store's.
    pub accesses: Groups<Access>,
    /// By key.
    pub initial: Vec<u32>,
    /// The store's id of each value that it mentions. Strings on the way to those come after.
    pub ids: Vec<u32>,
    pub value_count: usize,
    /// Every append that leads toward a compared value. Edges into a value precede those from it.
    pub edges: Vec<Edge>,
}

impl Dense {
    pub fn new(store: &Store) -> Self {
        let (mut ids, mut initial) = (vec![u32::MAX], Vec::new());
        let (mut keys, mut values) = (FxHashMap::default(), FxHashMap::default());
        let mut number = |key: u32, id: u32| {
            *values.entry(u64::from(key) << 32 | u64::from(id)).or_insert_with(|| {
                ids.push(id);
                ids.len() as u32 - 1
            })
        };
        let (mut latest, mut appends) = (None, false);
        let accesses = store.accesses.map(|&Access { key: id, effect }| {
            let key = match latest {
                Some((same, key)) if same == id => key,
                _ => *keys.entry(id).or_insert_with(|| {
                    initial.push(number(initial.len() as u32, store.initial));
                    initial.len() as u32 - 1
                }),
            };
            latest = Some((id, key));
            appends |= matches!(effect, Effect::Append(_));
            Access { key, effect: effect.map(|id| number(key, id)) }
        });
        let mut dense = Dense { accesses, initial, value_count: ids.len(), ids, edges: Vec::new() };
        if appends {
            text::connect(store, &mut dense);
        }
        dense
    }

    /// For each key, whether some access to it passes `test`.
    pub fn keys_with(&self, test: impl Fn(Effect) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.initial.len()];
        for access in &self.accesses.items {
            found[access.key as usize] |= test(access.effect);
        }
        found
    }
}
