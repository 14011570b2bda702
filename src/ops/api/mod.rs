//! What commands do through a cluster's Kubernetes API.

pub mod dump;
pub mod validation;

use super::Session;
use crate::error::Result;
use crate::kube::{Access, Kube};

pub use crate::kube::kubeconfig;

/// Prepares a client. Nothing is sent to the API until it is used.
pub async fn connect(session: &Session, access: &Access) -> Result<Kube> {
    access.connect(session).await
}
