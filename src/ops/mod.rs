//! What commands do, apart from their arguments: load, lock, read, plan, apply.

mod cluster_access;
pub mod backups;
mod session;

pub use cluster_access::{discovery, keys};
pub use session::{Session, cloud_config};
