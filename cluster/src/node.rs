//! One node, as the rest of the crate sees it however it runs.

use std::fmt;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use minijinja::{Value, context};
use reqwest::Url;

/// A node's number, from 1. Numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "n{}", self.0)
    }
}

/// What a node's process is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// There is none. The node's data is kept.
    Down,
    /// It runs.
    Running,
    /// It is stopped by a signal; requests wait in its sockets.
    Paused,
}

/// A node that ended by itself.
#[derive(Clone, Debug)]
pub struct Exit {
    /// Which one.
    pub node: NodeId,
    /// How it ended.
    pub status: ExitStatus,
    /// Whether it had answered a request since it last started.
    pub had_served: bool,
    /// The end of its output.
    pub last_words: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Exit { node, status, last_words, .. } = self;
        write!(out, "{node} ended by itself ({status}); its log ends:\n{last_words}")
    }
}

#[derive(Debug)]
pub(crate) struct Node {
    pub id: NodeId,
    /// Where we reach it. A container that restarts may move.
    pub url: Mutex<Url>,
    /// Each `host:port` by which the store may know it.
    pub addresses: Vec<String>,
    /// The words that make a command run on its network.
    pub enter: Vec<String>,
    /// The name that the store knows it by, once seen.
    pub store_id: Mutex<Value>,
    /// Whether it has answered since it last started.
    pub has_served: AtomicBool,
    fields: Value,
}

impl Node {
    /// Templates see `fields` beside those that every node has.
    pub fn new(id: NodeId, url: Url, addresses: Vec<String>, fields: Value) -> Node {
        let (name, number) = (id.to_string(), id.0);
        Node {
            id,
            url: Mutex::new(url),
            addresses,
            enter: Vec::new(),
            store_id: Mutex::new(number.into()),
            has_served: AtomicBool::new(false),
            fields: context! { name, number, index => number - 1, first => number == 1, ..fields },
        }
    }

    pub fn to_value(&self) -> Value {
        context! { id => self.store_id.lock().unwrap().clone(), ..self.fields.clone() }
    }

    /// Whether `text`, from a store, means this node: its name, id or one of its addresses.
    pub fn answers_to(&self, text: &str) -> bool {
        let address = text.split_once("://").map_or(text, |(_, rest)| rest);
        let address = address.split(['/', '?']).next().unwrap_or(address);
        let names =
            [self.id.to_string(), self.id.0.to_string(), self.store_id.lock().unwrap().to_string()];
        let local = |address: &str| address.replace("localhost:", "127.0.0.1:");
        names.iter().any(|name| name == text)
            || self.addresses.iter().any(|own| local(own) == local(address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_answers_to_its_own_names_only() {
        let url = "http://127.0.0.1:80".parse().unwrap();
        let node = Node::new(NodeId(2), url, vec!["127.0.0.1:80".into()], context! {});
        for own in ["n2", "2", "localhost:80", "https://127.0.0.1:80/kv/a?b=http://c"] {
            assert!(node.answers_to(own), "{own}");
        }
        for other in ["", "n1", "127.0.0.1:8080", "http://127.0.0.1:80@elsewhere/"] {
            assert!(!node.answers_to(other), "{other}");
        }
    }
}
