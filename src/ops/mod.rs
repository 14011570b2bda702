//! What commands do, apart from their arguments: load, lock, read, plan, apply.

mod account_settings;
pub mod backups;
mod cloud;
mod cluster_access;
pub mod delete;
pub mod delete_group;
mod execute;
pub mod fleet;
mod hold;
mod launches;
pub mod members;
mod node_store;
mod planning;
pub mod restore;
mod session;
pub mod update;

pub use crate::facts::images;
pub use cluster_access::{discovery, keys};
pub use hold::{Hold, locked};
pub use session::{Session, cloud_config};
