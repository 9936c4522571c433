//! The state of each directed link, and when it lets bytes through.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::NodeId;

/// What happens to bytes on their way from one node to another. Their order never changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    /// They arrive at once, along with any that were waiting.
    #[default]
    Pass,
    /// They are lost, along with any that were waiting. A stream with a gap is no use, so a
    /// connection that lost bytes is reset when the cut ends.
    Cut,
    /// They wait.
    Hold,
    /// They arrive late. After a hold, this plays the waiting ones back at their original pace.
    Delay(Delay),
}

/// A delay that grows from nothing to `peak` over `ramp`, and stays there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delay {
    /// When the ramp starts.
    pub since: Instant,
    /// How long it grows; zero makes a step.
    pub ramp: Duration,
    /// Where it ends up.
    pub peak: Duration,
    /// Each piece of the stream waits up to this much longer.
    pub jitter: Duration,
}

impl Link {
    /// When bytes sent at `sent` arrive, if they do. `luck` is their share of the jitter.
    pub(super) fn arrival(&self, sent: Instant, luck: f64) -> Option<Instant> {
        match self {
            Link::Pass => Some(sent),
            Link::Cut | Link::Hold => None,
            Link::Delay(delay) => {
                let age = sent.saturating_duration_since(delay.since);
                let grown = if age >= delay.ramp { 1.0 } else { age.div_duration_f64(delay.ramp) };
                Some(sent + delay.peak.mul_f64(grown) + delay.jitter.mul_f64(luck))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct State {
    pub link: Link,
    /// Connections end when this changes.
    pub resets: u64,
}

pub(super) type States = HashMap<(NodeId, NodeId), State>;

/// Every directed link of a cluster.
#[derive(Clone, Debug, Default)]
pub struct Links(watch::Sender<States>);

impl Links {
    /// The state of the link from one node to another.
    pub fn get(&self, pair: (NodeId, NodeId)) -> Link {
        self.0.borrow().get(&pair).map(|state| state.link).unwrap_or_default()
    }

    /// Changes some links, all at one instant.
    pub fn set(&self, links: impl IntoIterator<Item = ((NodeId, NodeId), Link)>) {
        self.0.send_modify(|states| {
            for (pair, link) in links {
                states.entry(pair).or_default().link = link;
            }
        });
    }

    /// Ends the connections that cross some links.
    pub fn reset(&self, pairs: impl IntoIterator<Item = (NodeId, NodeId)>) {
        self.0.send_modify(|states| {
            for pair in pairs {
                states.entry(pair).or_default().resets += 1;
            }
        });
    }

    /// Lets every link pass.
    pub fn heal(&self) {
        self.0.send_modify(|states| states.values_mut().for_each(|state| state.link = Link::Pass));
    }

    /// The links that are cut, now and after each change.
    pub(crate) fn cuts(&self) -> Cuts {
        Cuts(self.subscribe())
    }

    pub(crate) fn forget(&self, node: NodeId) {
        self.0.send_modify(|states| states.retain(|&(from, to), _| from != node && to != node));
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<States> {
        self.0.subscribe()
    }
}

pub struct Cuts(watch::Receiver<States>);

impl Cuts {
    pub fn now(&mut self) -> BTreeSet<(NodeId, NodeId)> {
        let states = self.0.borrow_and_update();
        states.iter().filter(|(_, state)| state.link == Link::Cut).map(|(&pair, _)| pair).collect()
    }

    pub async fn changed(&mut self) {
        let _ = self.0.changed().await;
    }
}
