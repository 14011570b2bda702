//! What commands do through a cluster's Kubernetes API.

pub mod dump;
pub mod validation;
