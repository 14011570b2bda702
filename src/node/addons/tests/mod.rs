mod bundle;
mod charts;
mod cloud_controller;
mod permissions;
mod rules;
mod upstream;

use serde_json::{Value, json};

use super::*;
use crate::spec::{self, File, Loaded};

const ZONE: Option<&str> = Some("Z0123456789");

/// A cluster with these fields, a group of workers with those, and some plain objects.
fn load(cluster: Value, workers: Value, objects: &[Value]) -> Result<Loaded> {
    let document = |kind: &str, name: &str, mut spec: Value, more: Value| {
        merge(&mut spec, more);
        json!({"apiVersion": spec::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    let base = json!({
        "kubernetesVersion": "1.36.3",
        "networkCIDR": "172.20.0.0/16",
        "subnets": [{"name": "a", "zone": "eu-west-1a", "type": "Public"}],
        "etcdClusters": [{"name": "main", "etcdMembers": [{"name": "a", "instanceGroup": "masters"}]}],
    });
    let group = |role| json!({"role": role, "subnets": ["a"]});
    let documents = [
        document("Cluster", "test.example.com", base, cluster),
        document("InstanceGroup", "masters", group("ControlPlane"), json!({})),
        document("InstanceGroup", "workers", group("Node"), workers),
    ];
    let texts = documents.iter().chain(objects);
    let texts: Vec<String> = texts
        .map(|document| spec::yaml::to_string(document).unwrap())
        .collect();
    let file = File {
        name: "cluster.yaml".to_owned(),
        bytes: texts.join("---\n").into_bytes(),
    };
    spec::load(&[file], false)
}

fn manifest(cluster: Value) -> Manifest {
    load(cluster, json!({}), &[]).unwrap().manifest
}

fn identity() -> Identity {
    Identity {
        name: "test.example.com".to_owned(),
        id: "0123456789abcdef".to_owned(),
        region: "eu-west-1".to_owned(),
        account: "123456789012".to_owned(),
    }
}

fn catalogue_of(manifest: &Manifest) -> Result<Catalogue> {
    catalogue(
        manifest,
        &identity(),
        &manifest.cluster.kubernetes_version,
        ZONE,
    )
}

fn addon(cluster: Value, name: &str) -> Addon {
    let (manifest, identity) = (manifest(cluster), identity());
    let cx = Context::new(
        &manifest,
        &identity,
        &manifest.cluster.kubernetes_version,
        ZONE,
    );
    let mut addons = enabled(&cx).unwrap().into_iter();
    addons.find(|addon| addon.name == name).unwrap()
}

fn with(mut cluster: Value, more: Value) -> Value {
    merge(&mut cluster, more);
    cluster
}

fn trusted_issuer() -> Value {
    json!({"serviceAccountIssuerDiscovery": {"discoveryStore": "s3://keys/test", "enableAWSOIDCProvider": true}})
}

/// Every add-on that is not a pod network, with its defaults.
fn controllers() -> Value {
    json!({
        "clusterAutoscaler": {"enabled": true},
        "nodeTerminationHandler": {},
        "awsLoadBalancerController": {"enabled": true},
        "externalDns": {"provider": "external-dns"},
        "metricsServer": {"enabled": true},
        "certManager": {"enabled": true},
        "snapshotController": {"enabled": true},
    })
}
