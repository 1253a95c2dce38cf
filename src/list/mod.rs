//! A serialized list that a machine holds once.
