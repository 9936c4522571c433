//! Events, operations and the file formats that hold them.
//!
//! An [`Event`] is one line of a history. A [`History`] pairs invocations with their completions
//! as [`Operation`]s, with keys and values interned. Get one from a file in any format with
//! [`read_path`], or from events with a [`Builder`]; [`History::write`] writes it out again.

mod build;
mod canonical;
mod error;
mod event;
mod history;
mod read;
mod record;
mod table;
mod write;

pub use build::Builder;
pub use error::{Error, MAX_DEPTH, MAX_EVENT_BYTES, Remark};
pub use event::{
    Event, EventType, Exchange, Fault, FaultStatus, Leaders, MISMATCH, Members, Process,
};
pub use history::{Access, Action, History, Operation, Outcome, Stamp};
pub use read::{Extent, Recording, Watcher, canonical, locate, read, read_path, read_watched};
pub use table::{Id, Table};
pub use write::Format;
