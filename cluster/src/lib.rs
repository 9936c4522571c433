//! Target files, node processes, links and the HTTP client.
//!
//! A [`Target`] says, as data, how to start a store and talk to it. A [`Cluster`] is that store
//! running: nodes to ask, pause, kill, add and remove, and a [`Link`] for each directed pair.

mod admin;
mod client;
mod cluster;
mod guard;
mod http;
mod network;
mod node;
mod target_file;

pub use admin::{Change, Claim, Membership};
pub use client::{Answer, Call, Command, TxnStep};
pub use cluster::{Capability, Cluster};
pub use network::{Delay, Link, Links};
pub use node::{Exit, NodeId, Phase};
pub use target_file::{BUILT_IN, Target};
