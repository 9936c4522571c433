//! An array of numbers whose copies share what they have in common.
//!
//! Configurations are copied far more often than they differ, and an array of theirs can have an
//! entry for each of 100,000 keys.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

const BITS: u32 = 3;
const WAYS: usize = 1 << BITS;
const LEAF: usize = 2 * WAYS;

/// A trie in which a missing subtree is all zeros.
#[derive(Clone, Debug)]
pub(crate) struct SharedArray {
    root: Tree,
    height: u32,
    /// The sum of a hash of each entry.
    digest: u64,
}

type Tree = Option<Rc<Node>>;

#[derive(Clone, Debug)]
enum Node {
    Leaf([u32; LEAF]),
    Branch([Tree; WAYS]),
}

impl SharedArray {
    pub fn zeros(len: usize) -> Self {
        let height = len.div_ceil(LEAF).next_power_of_two().ilog2().div_ceil(BITS);
        SharedArray { root: None, height, digest: 0 }
    }

    pub fn get(&self, at: usize) -> u32 {
        let (mut tree, mut height) = (&self.root, self.height);
        loop {
            match tree.as_deref() {
                None => return 0,
                Some(Node::Leaf(entries)) => return entries[at % LEAF],
                Some(Node::Branch(children)) => tree = &children[way(at, height)],
            }
            height -= 1;
        }
    }

    pub fn set(&mut self, at: usize, entry: u32) {
        let (mut tree, mut height) = (&mut self.root, self.height);
        let old = loop {
            let empty = || match height {
                0 => Rc::new(Node::Leaf([0; LEAF])),
                _ => Rc::new(Node::Branch(Default::default())),
            };
            match Rc::make_mut(tree.get_or_insert_with(empty)) {
                Node::Leaf(entries) => break std::mem::replace(&mut entries[at % LEAF], entry),
                Node::Branch(children) => tree = &mut children[way(at, height)],
            }
            height -= 1;
        };
        let hash = |entry: u32| FxBuildHasher.hash_one(FxBuildHasher.hash_one((at, entry)));
        self.digest = self.digest.wrapping_sub(hash(old)).wrapping_add(hash(entry));
    }

    /// Whether no entry is greater than that of `other`, which must be as long.
    pub fn at_most(&self, other: &Self) -> bool {
        at_most(&self.root, &other.root)
    }

    /// The memory that changing one entry of a copy takes.
    pub fn bytes_per_change(&self) -> usize {
        (self.height as usize + 1) * (size_of::<Node>() + 32)
    }
}

fn way(at: usize, height: u32) -> usize {
    ((at / LEAF) >> (BITS * (height - 1))) % WAYS
}

fn at_most(a: &Tree, b: &Tree) -> bool {
    match (a.as_deref(), b.as_deref()) {
        (None, _) => true,
        (Some(a), Some(b)) if std::ptr::eq(a, b) => true,
        (Some(Node::Leaf(a)), Some(Node::Leaf(b))) => a.iter().zip(b).all(|(a, b)| a <= b),
        (Some(Node::Branch(a)), Some(Node::Branch(b))) => {
            a.iter().zip(b).all(|(a, b)| at_most(a, b))
        }
        (Some(Node::Leaf(a)), _) => *a == [0; LEAF],
        (Some(Node::Branch(a)), _) => a.iter().all(|a| at_most(a, &None)),
    }
}

impl PartialEq for SharedArray {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.at_most(other) && other.at_most(self)
    }
}

impl Eq for SharedArray {}

impl Hash for SharedArray {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.digest);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn copies_behave_as_vectors_do() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for len in [1, 16, 17, 128, 129, 5000] {
            let mut copies = vec![(SharedArray::zeros(len), vec![0; len])];
            for _ in 0..300 {
                let (mut array, mut vector) = copies[rng.random_range(0..copies.len())].clone();
                let (at, entry) = (rng.random_range(0..len), rng.random_range(0..3));
                array.set(at, entry);
                vector[at] = entry;
                assert!((0..len).all(|at| array.get(at) == vector[at]));
                let other = &copies[rng.random_range(0..copies.len())];
                assert_eq!(array == other.0, vector == other.1);
                let at_most = vector.iter().zip(&other.1).all(|(a, b)| a <= b);
                assert_eq!(array.at_most(&other.0), at_most);
                copies.push((array, vector));
            }
        }
    }
}
