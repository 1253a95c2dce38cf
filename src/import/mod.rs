//! Other people's file formats, read as records.
