//! Reaches the API of a session's cluster.

use crate::error::Result;
use crate::kube::{Access, Kube};
use crate::ops::{self, Session};

/// Prepares a client. Nothing is sent to the API until it is used.
pub async fn connect(session: &Session, access: &Access) -> Result<Kube> {
    let (discovery, keys) = tokio::try_join!(ops::discovery(session), ops::keys(session))?;
    let balancer = || format!("https://{}", discovery.api_dns_name);
    let server = access.api_server.clone().unwrap_or_else(balancer);
    Ok(Kube::new(server, &session.manifest.name, keys))
}
