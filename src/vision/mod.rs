//! Image datasets and collators.
