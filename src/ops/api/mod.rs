//! What commands do through a cluster's Kubernetes API.

pub mod diagnose;
pub mod dump;
pub mod kubeconfig;
mod reach;
pub mod validation;

pub use reach::connect;
