//! What commands do, apart from their arguments: load, lock, read, plan, apply.

mod session;

pub use session::{Session, cloud_config};
