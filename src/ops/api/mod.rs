//! What commands do through a cluster's Kubernetes API.

mod access;
pub mod diagnose;
pub mod dump;
pub mod kubeconfig;
pub mod outlook;
pub mod validation;

pub use access::{connect, connect_even_if_stopped, keys};
