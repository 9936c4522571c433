//! The account of faults: written into the history, counted, and shown while they last.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use linchpin_cluster::NodeId;
use linchpin_histories::{Fault, FaultStatus};
use linchpin_workloads::Recorder;
use tokio::sync::broadcast;

use crate::Kind;
use crate::episode::terms::{Nodes, Pairs};

#[derive(Debug)]
pub struct Journal {
    pub recorder: Arc<Recorder>,
    pub state: Mutex<State>,
    pub news: broadcast::Sender<Fault>,
}

#[derive(Debug, Default)]
pub struct State {
    last_id: u64,
    pub active: Vec<Active>,
    /// Since the episode began.
    pub recent: Vec<(Kind, Fault)>,
    pub applied: BTreeMap<Kind, u64>,
    pub reached: BTreeMap<String, u64>,
}

/// A fault lasts while any of its links does. A node's own fault holds the link to itself.
#[derive(Debug)]
pub struct Active {
    pub kind: Kind,
    pub fault: Fault,
    links: Pairs,
}

impl Journal {
    pub fn new(recorder: Arc<Recorder>) -> Journal {
        Journal { recorder, state: Mutex::default(), news: broadcast::Sender::new(64) }
    }

    /// Records a fault that has no duration.
    pub fn note(&self, kind: Kind, status: FaultStatus, nodes: &Nodes, text: String) -> Fault {
        let mut state = self.state.lock().unwrap();
        state.last_id += 1;
        let fault = Fault { id: state.last_id, status, nodes: names(nodes), text };
        self.recorder.note(&kind.to_string(), &fault);
        let _ = self.news.send(fault.clone());
        state.recent.push((kind, fault.clone()));
        *state.applied.entry(kind).or_default() += u64::from(status == FaultStatus::Applied);
        fault
    }

    /// Records a fault that lasts, and that takes `links` over from earlier ones.
    pub fn begin(&self, kind: Kind, nodes: &Nodes, links: Pairs, text: String) {
        self.end(|link| links.contains(link));
        let status = if links.is_empty() { FaultStatus::Skipped } else { FaultStatus::Applied };
        let fault = self.note(kind, status, nodes, text);
        if status == FaultStatus::Applied {
            self.state.lock().unwrap().active.push(Active { kind, fault, links });
        }
    }

    /// Records the end of each fault whose last link is `healed`.
    pub fn end(&self, healed: impl Fn(&(NodeId, NodeId)) -> bool) {
        self.state.lock().unwrap().active.retain_mut(|Active { kind, fault, links }| {
            links.retain(|link| !healed(link));
            if links.is_empty() {
                self.recorder.note(
                    &kind.to_string(),
                    &Fault { status: FaultStatus::Ended, ..fault.clone() },
                );
            }
            !links.is_empty()
        });
    }

    pub fn is_active(&self, kind: Kind) -> bool {
        self.state.lock().unwrap().active.iter().any(|active| active.kind == kind)
    }

    /// Counts a situation.
    pub fn reach(&self, situation: &str) {
        *self.state.lock().unwrap().reached.entry(situation.to_owned()).or_default() += 1;
    }
}

pub fn names(nodes: &Nodes) -> Vec<String> {
    nodes.iter().map(ToString::to_string).collect()
}

/// "n1, n3".
pub fn list(nodes: &Nodes) -> String {
    if nodes.is_empty() { "no node".to_owned() } else { names(nodes).join(", ") }
}
