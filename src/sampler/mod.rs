//! From seed, epoch and step to indices.
