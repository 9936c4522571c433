//! Target files, node processes, links and the HTTP client.
//!
//! A [`Target`] says, as data, how to start a store and talk to it. A [`Cluster`] is that store
//! running: nodes to ask, pause, kill, add and remove, and a [`Link`] for each directed pair. It is
//! either launched by us, or attached to where it already runs.

mod admin;
mod attach;
mod client;
mod cluster;
mod courier;
mod guard;
mod http;
mod launch;
mod network;
mod node;
mod program;
mod steps;
mod target_file;
mod versions;
mod vigil;

pub use admin::{Change, Claim, Membership};
pub use attach::Endpoints;
pub use client::{Answer, Call, Command, TxnStep};
pub use cluster::{Capability, Cluster};
pub use courier::Entry;
pub use http::allow_open_files;
pub use network::{Delay, Link, Links, keep_sandbox};
pub use node::{Exit, NodeId, Phase};
pub use program::{claim_own_program, own_program};
pub use target_file::{BUILT_IN, Target, suggest};
pub use vigil::{Symptom, Vigil};
