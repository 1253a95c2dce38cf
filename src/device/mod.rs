//! Batches on a GPU before the trainer asks for them.
