//! What clients do, and the recorder of what they saw.
