//! Opens a PATH argument: a list file, or anything that `pack` accepts.
