//! Compare-and-set by version, made to look like compare-and-set by value.
//!
//! No value is written twice to one key, so the version that a store reports with a value stands
//! for that value alone. That holds while the store never reuses a version, as the self-test checks.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use minijinja::Value;

/// How many are surely remembered. One that is forgotten is looked up again.
const GENERATION: usize = 1 << 15;

/// The versions of the values seen lately.
#[derive(Debug, Default)]
pub struct Versions {
    /// Values can be long, so only a hash of each is kept.
    hasher: RandomState,
    young: HashMap<u64, Value>,
    old: HashMap<u64, Value>,
}

impl Versions {
    pub fn learn(&mut self, key: &str, value: &str, version: Value) {
        if self.young.len() == GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(self.hasher.hash_one((key, value)), version);
    }

    pub fn of(&self, key: &str, value: &str) -> Option<Value> {
        let hash = self.hasher.hash_one((key, value));
        self.young.get(&hash).or_else(|| self.old.get(&hash)).cloned()
    }
}
