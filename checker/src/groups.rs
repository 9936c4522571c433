//! Many short lists in one allocation.

use std::ops::{Index, Range};

/// A list of items for each number below some count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Groups<T> {
    bounds: Vec<u32>,
    /// Every list, end to end.
    pub items: Vec<T>,
}

impl<T: Copy> Groups<T> {
    /// Files each item under its number, in the order given.
    pub fn new(count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut bounds = vec![0; count + 2];
        pairs.clone().for_each(|(group, _)| bounds[group as usize + 2] += 1);
        for group in 2..bounds.len() {
            bounds[group] += bounds[group - 1];
        }
        let filler = pairs.clone().next().map(|(_, item)| vec![item; bounds[count + 1] as usize]);
        let mut items = filler.unwrap_or_default();
        pairs.for_each(|(group, item)| {
            let next = &mut bounds[group as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        bounds.pop();
        Groups { bounds, items }
    }
}

impl<T> Groups<T> {
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// No lists, and room for `count` short ones.
    pub fn with_capacity(count: usize) -> Self {
        let mut bounds = Vec::with_capacity(count + 1);
        bounds.push(0);
        Groups { bounds, items: Vec::with_capacity(count) }
    }

    /// Makes a list of the items pushed since the last one, if there are any.
    pub fn close(&mut self) -> bool {
        let is_filled = self.bounds[self.count()] as usize != self.items.len();
        if is_filled {
            self.bounds.push(self.items.len() as u32);
        }
        is_filled
    }

    /// Lists of the same lengths.
    pub fn map<U>(&self, f: impl FnMut(&T) -> U) -> Groups<U> {
        Groups { bounds: self.bounds.clone(), items: self.items.iter().map(f).collect() }
    }

    pub fn get_mut(&mut self, group: u32) -> &mut [T] {
        let range = self.range(group);
        &mut self.items[range]
    }

    /// Where a list lies among the items.
    pub fn range(&self, group: u32) -> Range<usize> {
        self.bounds[group as usize] as usize..self.bounds[group as usize + 1] as usize
    }
}

impl<T> Index<u32> for Groups<T> {
    type Output = [T];

    fn index(&self, group: u32) -> &[T] {
        &self.items[self.range(group)]
    }
}
