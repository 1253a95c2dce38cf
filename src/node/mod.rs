//! Collectives among the ranks of one machine.
