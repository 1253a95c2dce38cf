//! Sockets, futexes and shared control blocks.
