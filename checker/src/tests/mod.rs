//! Seeded property tests against a naive checker.
//!
//! `LINCHPIN_HISTORIES` sets how many random histories each model gets.

mod agreement;
mod models;
mod naive;
mod random;
mod weakenings;

use linchpin_histories::{Format, History};

/// The seeds for a test that by default tries `usual` histories of each kind.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("LINCHPIN_HISTORIES").map_or(usual, |count| count.parse().unwrap())
}

fn show(history: &History) -> String {
    let mut text = Vec::new();
    history.write(Format::JsonLines, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}
