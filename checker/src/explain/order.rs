//! What must precede what, each link with its reason.
//!
//! A link from `a` to `b` says: `a` took effect, and before `b` if `b` took effect at all. So links
//! chain, and an operation with an unknown outcome starts none until something proves that it ran.

use std::collections::VecDeque;
use std::rc::Rc;

use super::facts::{Facts, Need};

/// One deduction.
#[derive(Clone, Debug)]
pub struct Link<'f> {
    pub from: usize,
    pub to: usize,
    pub reason: Reason<'f>,
}

/// Why a [`Link`] holds.
#[derive(Clone, Debug)]
pub enum Reason<'f> {
    /// `from` returned before `to` began.
    RealTime,
    /// Only `from` can have met this need of `to`.
    ReadsFrom(&'f Need<'f>),
    /// The value of this need shows `from`, and then `to`.
    Spelt(&'f Need<'f>),
    /// This need came after `from` and still found the value of `to`, which nothing else sets.
    Outlasts(&'f Need<'f>),
    /// After `to`, this need of `from` can never be met again, for the reasons given.
    Spoilt(&'f Need<'f>, Rc<[Link<'f>]>),
}

/// The links found so far.
pub struct Order<'f> {
    facts: &'f Facts<'f>,
    links: Vec<Vec<Option<Reason<'f>>>>,
    /// For each pair, the next operation on a shortest path.
    next: Vec<Vec<Option<usize>>>,
    /// For an operation with an unknown outcome, the need that proves that it ran.
    proven_by: Vec<Option<&'f Need<'f>>>,
}

impl<'f> Order<'f> {
    /// The links that real time and the sources of values give.
    pub fn new(facts: &'f Facts<'f>) -> Self {
        let n = facts.count();
        let row = |a| (0..n).map(|b| facts.precedes(a, b).then_some(Reason::RealTime)).collect();
        let links = (0..n).map(row).collect();
        let mut order = Order { facts, links, next: Vec::new(), proven_by: vec![None; n] };
        let mut waiting: Vec<_> = facts.needs.iter().collect();
        while let Some(at) = waiting.iter().position(|need| order.ran(need.op)) {
            order.link_sources(waiting.remove(at));
        }
        order.find_paths();
        order
    }

    /// Whether `op` surely took effect.
    pub fn ran(&self, op: usize) -> bool {
        self.facts.answered(op) || self.proven_by[op].is_some()
    }

    /// The links that show that `op` ran, though its own outcome does not.
    pub fn evidence(&self, mut op: usize) -> Vec<Link<'f>> {
        let mut links = Vec::new();
        while let Some(need) = self.proven_by[op] {
            links.insert(0, Link { from: op, to: need.op, reason: Reason::ReadsFrom(need) });
            op = need.op;
        }
        links
    }

    /// The needs that any valid order meets.
    pub fn needs(&self) -> impl Iterator<Item = &'f Need<'f>> {
        self.facts.needs.iter().filter(|need| self.ran(need.op))
    }

    /// A shortest chain of links from `from` to `to`; a cycle if they are the same.
    pub fn path(&self, mut from: usize, to: usize) -> Option<Vec<Link<'f>>> {
        let mut path = Vec::new();
        while path.is_empty() || from != to {
            let next = self.next[to][from]?;
            path.push(Link { from, to: next, reason: self.links[from][next].clone()? });
            from = next;
        }
        Some(path)
    }

    /// The links that show that nothing can meet `need` in time once `spoiler` has run.
    pub fn ends(&self, spoiler: usize, need: &Need) -> Option<Vec<Link<'f>>> {
        if !self.ran(spoiler) || !self.facts.spoils(spoiler, need) {
            return None;
        }
        let mut links = Vec::new();
        for &setter in &need.recipe.as_ref()?.setters {
            links.extend(self.path(setter, spoiler).or_else(|| self.path(need.op, setter))?);
        }
        Some(links)
    }

    /// Puts each observer before whatever ends its value for good. Tells whether that is news.
    pub fn deduce(&mut self) -> bool {
        let mut found = Vec::new();
        for need in self.needs() {
            for to in (0..self.facts.count()).filter(|&to| self.next[to][need.op].is_none()) {
                found.extend(self.ends(to, need).map(|why| (need, to, why)));
            }
        }
        let news = !found.is_empty();
        for (need, to, why) in found {
            self.links[need.op][to].get_or_insert(Reason::Spoilt(need, why.into()));
        }
        self.find_paths();
        news
    }

    fn link_sources(&mut self, need: &'f Need<'f>) {
        let (facts, Some(recipe)) = (self.facts, &need.recipe) else { return };
        let spoilers: Vec<_> = (0..facts.count())
            .filter(|&op| facts.precedes(op, need.op) && facts.spoils(op, need))
            .collect();
        let live = |&op: &usize| {
            !facts.precedes(need.op, op) && !spoilers.iter().any(|&s| facts.precedes(op, s))
        };
        let setters: Vec<_> = recipe.setters.iter().copied().filter(live).collect();
        let mut sources = Vec::new();
        if setters.len() == 1 && !(recipe.initial && spoilers.is_empty()) {
            sources = setters;
        }
        for tail in &recipe.appended {
            let appenders = facts.appenders(need.key, tail);
            if appenders.len() == 1 && !sources.contains(&appenders[0]) {
                sources.push(appenders[0]);
            }
        }
        for (at, &source) in sources.iter().enumerate() {
            if !self.ran(source) {
                self.proven_by[source] = Some(need);
            }
            self.links[source][need.op].get_or_insert(Reason::ReadsFrom(need));
            for &later in &sources[at + 1..] {
                self.links[source][later].get_or_insert(Reason::Spelt(need));
            }
        }
    }

    fn find_paths(&mut self) {
        let n = self.facts.count();
        let towards = |goal: usize| {
            let (mut next, mut queue) = (vec![None; n], VecDeque::from([goal]));
            while let Some(to) = queue.pop_front() {
                for (from, step) in next.iter_mut().enumerate() {
                    if step.is_none() && self.links[from][to].is_some() {
                        *step = Some(to);
                        queue.push_back(from);
                    }
                }
            }
            next
        };
        self.next = (0..n).map(towards).collect();
    }
}
