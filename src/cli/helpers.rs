//! `helpers`: what an exported kubeconfig has kubectl run. Only trouble may go to stderr.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::Global;
use crate::cluster::pki::AdminGroup;
use crate::error::Result;
use crate::kube::kubeconfig::{admin_name, parse_lifetime, plugin};
use crate::ops::{Session, api};
use crate::{aws, ui};

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Print a token for your IAM identity, for a cluster with `authentication.aws`
    IamToken {
        /// The cluster's `clusterID`, or else its name
        #[arg(long, value_name = "ID")]
        cluster_id: String,
        /// The region whose STS is to vouch for you
        #[arg(long)]
        region: String,
    },
    /// Print a new certificate for an administrator, signed with the cluster's keys
    KubectlAuth {
        /// The cluster's name
        #[arg(long)]
        cluster: String,
        /// How long it lasts
        #[arg(long, default_value = "1h", value_parser = parse_lifetime)]
        lifetime: Duration,
    },
}

pub async fn run(global: &Global, target: Target) -> Result<()> {
    let config = global.sdk_config().await;
    let (status, end) = match target {
        Target::IamToken { cluster_id, region } => {
            let (token, end) = aws::login_token(config, &cluster_id, &region).await?;
            (json!({"token": token}), end)
        }
        Target::KubectlAuth { cluster, lifetime } => {
            let (store, state) = global.read(Some(cluster)).await?;
            let keys = api::keys(&Session::open_quietly(store, state, config).await?).await?;
            let (certificate, key) =
                keys.admin_credential(&admin_name(), AdminGroup::Bound, lifetime)?;
            let status = json!({"clientCertificateData": certificate, "clientKeyData": key});
            // Early, for clocks that differ.
            (status, SystemTime::now() + lifetime.mul_f32(0.9))
        }
    };
    ui::json(&plugin::answer(status, end)?)
}
