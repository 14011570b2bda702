//! What a running cluster uses that a later Kubernetes may lack.

use std::collections::BTreeSet;

use ::kube::api::ListParams;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

use super::Kube;
use crate::error::{Context, Result};

/// With three members, one is then missed about once in 5,000 times.
const TRIES_PER_SERVER: usize = 8;
/// A release can take a megabyte.
const RELEASES_PER_PAGE: u32 = 20;

/// A deprecated API that someone has called since an API server started.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeprecatedCall {
    pub api_version: String,
    pub resource: String,
    /// The minor that removes it, if the server knows.
    pub removed_in: Option<u64>,
}

/// The deployed revision of a Helm release, whoever installed it.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct HelmRelease {
    pub name: String,
    pub namespace: String,
    pub chart: HelmChart,
    #[serde(default)]
    pub manifest: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct HelmChart {
    pub metadata: ChartMetadata,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartMetadata {
    pub version: String,
    pub kube_version: Option<String>,
}

impl Kube {
    /// Also how many of the servers answered. Each counts for itself, and the load balancer picks one
    /// for each connection, so this connects until it has met them all.
    pub async fn deprecated_calls(
        &self,
        servers: usize,
    ) -> Result<(BTreeSet<DeprecatedCall>, usize)> {
        let request = http::Request::get("/metrics").header("connection", "close");
        let request = request.body(Vec::new())?;
        let (mut calls, mut met) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..servers * TRIES_PER_SERVER {
            let metrics = self.send_patiently(&request).await?;
            calls.extend(metrics.lines().filter_map(deprecated_call));
            let mut lines = metrics.lines();
            let start = lines.find(|line| line.starts_with("process_start_time_seconds "));
            met.insert(start.map(str::to_owned));
            if met.len() >= servers {
                break;
            }
        }
        Ok((calls, met.len()))
    }

    /// Each release, or why it cannot be read.
    pub async fn helm_releases(&self) -> Result<Vec<Result<HelmRelease>>> {
        let params = ListParams::default().labels("owner=helm,status=deployed");
        let read = |secret: Secret| {
            let place = &secret.metadata;
            let [namespace, name] =
                [&place.namespace, &place.name].map(|it| it.as_deref().unwrap_or_default());
            Some(release_in(&secret).context(format_args!("the Secret {namespace}/{name}")))
        };
        self.list_by(None, params.limit(RELEASES_PER_PAGE), read)
            .await
    }
}

fn deprecated_call(line: &str) -> Option<DeprecatedCall> {
    let labels = line.strip_prefix("apiserver_requested_deprecated_apis{")?;
    let label = |name: &str| {
        let mut pairs = labels.split([',', '}']).filter_map(|it| it.split_once('='));
        Some(pairs.find(|(key, _)| *key == name)?.1.trim_matches('"'))
    };
    let api_version = format!("{}/{}", label("group")?, label("version")?);
    Some(DeprecatedCall {
        api_version: api_version.trim_start_matches('/').to_owned(),
        resource: label("resource")?.to_owned(),
        removed_in: label("removed_release").and_then(|it| it.strip_prefix("1.")?.parse().ok()),
    })
}

/// Helm stores JSON, compressed and then in base64.
fn release_in(secret: &Secret) -> Result<HelmRelease> {
    let stored = secret.data.as_ref().and_then(|data| data.get("release"));
    let compressed = BASE64_STANDARD.decode(&stored.context("it holds no release")?.0)?;
    let json = std::io::read_to_string(GzDecoder::new(compressed.as_slice()))?;
    Ok(serde_json::from_str(&json)?)
}
