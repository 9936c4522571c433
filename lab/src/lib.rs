//! A reference Raft key-value store with switchable bugs.
//!
//! `raft` is the consensus protocol and `replica` serves clients on top of it. Neither does any
//! I/O, so tests can run them message by message. `server` gives them a clock, a disk and sockets.
//!
//! Each bug is one test of a [`Bug`] at the place where the protocol departs.

mod bug;
mod config;
mod log;
mod raft;
mod replica;
mod server;
mod store;
#[cfg(test)]
mod tests;

pub use bug::{Bug, Membership, Modes, Reads};
pub use server::{Options, serve};

/// The target file by which linchpin drives this store.
pub const TARGET_FILE: &str = include_str!("../target.toml");
