//! The loader: its builder, actors, streams and statistics.
