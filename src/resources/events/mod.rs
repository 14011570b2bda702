//! The termination handler's queue and its rules.

pub mod event_rule;
pub mod queue;
