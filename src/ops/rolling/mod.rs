//! Replaces instances: observe, decide, act, and again. Progress lives in AWS and Kubernetes alone.

mod abort;
mod cloud;
pub mod driver;
mod evacuate;
mod gate;
mod observe;
mod options;
mod preview;
mod retire;
mod targets;
mod upgrade;
mod view;

pub use abort::abort;
pub use driver::roll;
pub use gate::Gate;
pub use options::*;
pub use preview::{Preview, preview};
pub use retire::retire;
pub use targets::{Scope, Single, ensure_ours, reasons};
