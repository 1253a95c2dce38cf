//! Token windows, padding and packing.
