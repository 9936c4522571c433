//! Events, operations and the file formats that hold them.
//!
//! An [`Event`] is one line of a history. A [`History`] pairs invocations with their completions
//! as [`Operation`]s, with keys and values interned.

mod event;
mod history;
mod table;

pub use event::{
    Event, EventType, Exchange, Fault, FaultStatus, Leaders, MISMATCH, Members, Process,
};
pub use history::{Access, Action, History, Operation, Outcome, Stamp};
pub use table::{Id, Table};
