//! A reference Raft store with switchable bugs.
