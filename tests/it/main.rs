//! Integration tests: the real binary and SDK against the sandbox. One binary, to link once.

pub mod sandbox;
mod state;
