//! Replaces instances: observe, decide, act, and again. Progress lives in AWS and Kubernetes alone.

mod cloud;
mod decide;
mod evacuate;
mod guard;
mod options;
mod retire;
mod targets;

pub use guard::{guarded, locked};
pub use options::*;
pub use retire::retire;
pub use targets::{Scope, Single, reasons};
