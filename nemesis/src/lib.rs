//! Plans faults from a seed and applies them to a cluster.
