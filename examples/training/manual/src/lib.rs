//! Runs the snippets of the manual's page on frameworks as doctests.

#![cfg_attr(doctest, doc = include_str!("../../../../docs/frameworks.md"))]
