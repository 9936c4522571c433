//! Interned text: equal texts get equal ids, and ids are dense.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// The name of a text in a [`Table`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u32);

impl Id {
    /// JSON's `null` in every table: an absent value, and no key, node or error.
    pub const NULL: Id = Id(0);

    /// The id as a subscript.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A set of canonical JSON texts.
#[derive(Clone, Debug)]
pub struct Table {
    text: String,
    bounds: Vec<usize>,
    ids: HashTable<Id>,
}

impl Default for Table {
    fn default() -> Self {
        let mut table = Table { text: String::new(), bounds: vec![0], ids: HashTable::new() };
        table.intern("null");
        table
    }
}

impl Table {
    /// The id of `json`, which must be canonical: as `serde_json` prints it.
    pub fn intern(&mut self, json: &str) -> Id {
        let Table { text, bounds, ids } = self;
        let of = |id: &Id| &text[bounds[id.index()]..bounds[id.index() + 1]];
        let hash = FxBuildHasher.hash_one(json);
        if let Some(id) = ids.find(hash, |id| of(id) == json) {
            return *id;
        }
        let id = Id(ids.len() as u32);
        ids.insert_unique(hash, id, |id| FxBuildHasher.hash_one(of(id)));
        text.push_str(json);
        bounds.push(text.len());
        id
    }

    /// The JSON text that `id` names.
    pub fn json(&self, id: Id) -> &str {
        &self.text[self.bounds[id.index()]..self.bounds[id.index() + 1]]
    }

    /// How many ids there are, [`Id::NULL`] included.
    pub fn count(&self) -> usize {
        self.ids.len()
    }
}
