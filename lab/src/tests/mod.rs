//! Tests that run whole clusters of replicas in one thread, on a simulated clock and network.

mod invariants;
mod recorder;
mod restart;
mod scenarios;
mod simulation;
mod world;
