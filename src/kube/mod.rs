//! Everything that talks to a cluster's Kubernetes API, and what its answers mean.

mod client;
pub mod diagnose;
pub mod drain;
pub mod health;
pub mod kubeconfig;
pub mod marks;
mod objects;
mod provider_id;
mod survey;

pub use client::*;
pub use objects::*;
pub use survey::*;
