//! Mappings, sealed memory and the page cache.
