//! A black-box linearizability checker for Raft key-value stores.
//!
//! [`Test`] tests a store from its own `cargo test`, and [`checker`] decides [`histories`] that you
//! record yourself. Each subcommand of the binary is a module here, with its `Args` and a `run`
//! function.

pub mod campaign;
pub mod catalog;
pub mod check;
pub mod console;
pub mod convert;
pub mod demo;
mod disk;
mod exit;
pub mod init;
mod input;
pub mod lab;
pub mod merge;
pub mod probe;
pub mod replay;
pub mod report;
pub mod run;
mod test;

pub use exit::Exit;
pub use linchpin_checker as checker;
pub use linchpin_histories as histories;
pub use test::{Outcome, Test};
