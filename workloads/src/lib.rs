//! What clients do, and the recorder of what they saw.
//!
//! Every written value is unique, so each read names the write that it saw. Keys live briefly, so
//! that each can be checked alone while the run goes on.

mod clients;
mod keyspace;
mod operation;
mod readiness;
mod recorder;
mod self_test;

pub use clients::{Clients, Load, Service};
pub use keyspace::Workload;
pub use readiness::{await_agreement, await_service};
pub use recorder::{Recorded, Recorder, Tally};
pub use self_test::self_test;
