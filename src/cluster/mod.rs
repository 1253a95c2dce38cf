//! Collectives across machines.
