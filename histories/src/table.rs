//! Interned text: equal texts get equal ids, and ids are dense.
//!
//! Each read of a key that is appended to repeats all earlier ones, so a plain table would grow
//! with the square of the history. Long strings are therefore kept as prefixes of a shared *stem*.

use std::hash::Hasher;
use std::sync::OnceLock;

use hashbrown::HashTable;
use rustc_hash::FxHasher;

/// Strings shorter than this cost less to copy than to share.
const SHARED_FROM_BYTES: usize = 64;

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
    /// Where each id's text starts and ends. It is empty for those in `prefixes`.
    bounds: Vec<usize>,
    /// Each id with its hash, so that growing never touches the text.
    ids: HashTable<(Id, u32)>,
    /// Sorted by id.
    prefixes: Vec<Prefix>,
    stems: Vec<String>,
    stem_bytes: usize,
}

/// A string that is the start of a stem.
#[derive(Clone, Debug)]
struct Prefix {
    id: Id,
    stem: u32,
    length: usize,
    /// The string between quotes, made only for those who ask.
    json: OnceLock<Box<str>>,
}

impl Default for Table {
    fn default() -> Self {
        let mut table = Table {
            text: String::new(),
            bounds: vec![0],
            ids: HashTable::new(),
            prefixes: Vec::new(),
            stems: Vec::new(),
            stem_bytes: 0,
        };
        table.intern("null");
        table
    }
}

impl Table {
    /// The id of `json`, which must be [`canonical`](crate::canonical).
    pub fn intern(&mut self, json: &str) -> Id {
        let hash = hash(json);
        self.find(hash, json).unwrap_or_else(|| self.insert(hash, json))
    }

    /// Like [`Table::intern`], for a text that may be a prefix or an extension of `relative`.
    pub(crate) fn intern_near(&mut self, json: &str, relative: Id) -> Id {
        let Some(string) = unquoted(json).filter(|s| s.len() >= SHARED_FROM_BYTES) else {
            return self.intern(json);
        };
        let hash = hash(json);
        if let Some(id) = self.find(hash, json) {
            return id;
        }
        let related = |stem: &str| stem.starts_with(string) || string.starts_with(stem);
        let stem = self.prefix(relative).map(|prefix| prefix.stem as usize);
        let stem = stem.filter(|&stem| related(&self.stems[stem])).unwrap_or_else(|| {
            self.stems.push(String::new());
            self.stems.len() - 1
        });
        let growth = string.get(self.stems[stem].len()..).unwrap_or_default();
        self.stems[stem].push_str(growth);
        self.stem_bytes += growth.len();
        let id = self.insert(hash, "");
        let (stem, length) = (stem as u32, string.len());
        self.prefixes.push(Prefix { id, stem, length, json: OnceLock::new() });
        id
    }

    /// The JSON text that `id` names. To go through many long strings, use [`Table::string`].
    #[inline]
    pub fn json(&self, id: Id) -> &str {
        match self.prefix(id) {
            None => self.own_text(id),
            Some(prefix) => prefix.json.get_or_init(|| format!("\"{}\"", self.of(prefix)).into()),
        }
    }

    /// What stands between the quotes, if `id` names a string. It never copies.
    ///
    /// Escapes are left in. They are canonical, so joining two results gives their joined string.
    #[inline]
    pub fn string(&self, id: Id) -> Option<&str> {
        match self.prefix(id) {
            None => unquoted(self.own_text(id)),
            Some(prefix) => Some(self.of(prefix)),
        }
    }

    /// How many ids there are, [`Id::NULL`] included.
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// Whether `id` names `json`.
    #[inline]
    pub(crate) fn names(&self, id: Id, json: &str) -> bool {
        match self.own_text(id) {
            "" => self.string(id) == unquoted(json),
            own => own == json,
        }
    }

    /// Roughly the memory in use.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
            + self.stem_bytes
            + size_of_val(&self.bounds[..])
            + size_of_val(&self.prefixes[..])
            + self.ids.allocation_size()
    }

    #[inline]
    fn find(&self, hash: u32, json: &str) -> Option<Id> {
        let same = |&(id, other): &(Id, u32)| other == hash && self.names(id, json);
        self.ids.find(widen(hash), same).map(|&(id, _)| id)
    }

    fn insert(&mut self, hash: u32, own_text: &str) -> Id {
        let id = Id(self.ids.len() as u32);
        self.ids.insert_unique(widen(hash), (id, hash), |&(_, hash)| widen(hash));
        self.text.push_str(own_text);
        self.bounds.push(self.text.len());
        id
    }

    #[inline]
    fn own_text(&self, id: Id) -> &str {
        &self.text[self.bounds[id.index()]..self.bounds[id.index() + 1]]
    }

    #[inline]
    fn prefix(&self, id: Id) -> Option<&Prefix> {
        if !self.own_text(id).is_empty() {
            return None;
        }
        let found = self.prefixes.binary_search_by_key(&id, |prefix| prefix.id);
        found.ok().map(|at| &self.prefixes[at])
    }

    fn of(&self, prefix: &Prefix) -> &str {
        &self.stems[prefix.stem as usize][..prefix.length]
    }
}

/// What stands between the quotes, if `json` is a string.
#[inline]
pub(crate) fn unquoted(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

fn hash(json: &str) -> u32 {
    let mut hasher = FxHasher::default();
    hasher.write(json.as_bytes());
    hasher.finish() as u32
}

/// The hash table draws on both ends of a 64-bit hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
