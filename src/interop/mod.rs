//! Batches as candle's and burn's own types.
