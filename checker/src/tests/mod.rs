//! Seeded property tests against a naive checker.
//!
//! `LINCHPIN_HISTORIES` sets how many random histories each model gets.

mod agreement;
mod explanations;
mod large;
mod models;
pub mod naive;
pub mod random;
mod weakenings;

use linchpin_histories::{Format, History};

/// The seeds for a test that by default tries `usual` histories of each kind.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("LINCHPIN_HISTORIES").map_or(usual, |count| count.parse().unwrap())
}

/// Shrinking takes most of a test's time, so a long run does little of it.
fn shrinks(seed: u64) -> bool {
    seed.is_multiple_of(if seed < 5000 { 5 } else { 101 })
}

pub fn show(history: &History) -> String {
    let mut text = Vec::new();
    history.write(Format::JsonLines, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}
