//! What `upgrade cluster` says that the next version would leave behind.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::fake_kube::{Cluster, assert_says};

const OLD_API: &str = "admissionregistration.k8s.io/v1beta1";

fn at_1_33(flags: &str) -> Cluster {
    let flags = format!("--kubernetes-version 1.33.13 --node-count 1 {flags}");
    Cluster::create(&Vec::from_iter(flags.split(' ')))
}

/// The metrics of a server that started then, and has been asked for these.
fn metrics(start: u32, calls: &[(&str, &str, &str)]) -> String {
    let lines = calls.iter().map(|(api, resource, removed)| {
        let (group, version) = api.split_once('/').unwrap();
        format!("apiserver_requested_deprecated_apis{{group=\"{group}\",removed_release=\"{removed}\",resource=\"{resource}\",subresource=\"\",version=\"{version}\"}} 1\n")
    });
    format!(
        "{}process_start_time_seconds {start}\n",
        String::from_iter(lines)
    )
}

fn release(name: &str, range: &str, manifest: &str) -> Value {
    let chart = json!({"metadata": {"version": "2.0.0", "kubeVersion": range}});
    let release = json!({"name": name, "namespace": "shop", "chart": chart, "manifest": manifest});
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(release.to_string().as_bytes()).unwrap();
    let stored = BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish().unwrap()));
    json!({"metadata": {"namespace": "shop", "name": name}, "data": {"release": stored}})
}

#[test]
fn removed_apis_are_named_with_their_users_and_add_ons_with_their_pins() {
    let cluster = at_1_33(
        "--zones eu-west-1a,eu-west-1b,eu-west-1c --control-plane-count 3 --set spec.networking.cilium.version=1.18.6",
    );
    let object =
        |kind: &str| format!("apiVersion: {OLD_API}\nkind: {kind}\nmetadata: {{name: guard}}\n");
    let create = cluster.kedger("create -f -");
    create.stdin(object("ValidatingAdmissionPolicy")).ok();
    let later = ("networking.k8s.io/v1beta1", "servicecidrs", "1.37");
    let early = ("resource.k8s.io/v1alpha3", "deviceclasses", "1.37");
    cluster.api().metrics = vec![
        metrics(1, &[later]),
        metrics(1, &[later]),
        metrics(2, &[early]),
        metrics(3, &[(OLD_API, "validatingadmissionpolicies", "1.34")]),
    ];
    let rendered = format!(
        "---\n# Source: a\n{}",
        object("ValidatingAdmissionPolicyBinding")
    );
    cluster.api().secrets = vec![
        release("dated", ">=1.25.0-0 <1.34.0-0", ""),
        release("policies", ">=1.25.0-0", &rendered),
    ];

    cluster.sandbox.clear_log();
    let said = cluster.kedger("upgrade cluster").ok();
    assert_eq!(said.stderr, "");
    let outlook = said.stdout.split_once("\n\n").unwrap().1;
    insta::assert_snapshot!(outlook);
    assert_eq!(cluster.sandbox.writes(), [""; 0]);
    assert_eq!(cluster.api().writes, [""; 0]);

    // Until the version is rolled out, the command goes on looking.
    cluster.kedger("upgrade cluster --yes").ok();
    assert_says(
        &cluster.kedger("upgrade cluster").ok(),
        &["The spec has", OLD_API],
    );
    cluster.api().metrics.truncate(1);
    assert_says(
        &cluster.kedger("upgrade cluster").ok(),
        &["only 1 of 3 API servers"],
    );
}

#[test]
fn what_could_not_be_read_never_passes_for_unused() {
    const UNUSED: &str = "No API that Kubernetes 1.34 removes was found in use";
    let cluster = at_1_33("--zones eu-west-1a");
    let upgrade = || cluster.kedger("upgrade cluster").ok();
    assert_says(&upgrade(), &[UNUSED]);

    cluster.api().secrets = vec![json!({"metadata": {"namespace": "shop", "name": "cut"}})];
    let damaged = upgrade();
    cluster.api().is_down = true;
    for (said, gap) in [
        (damaged, "the Secret shop/cut"),
        (upgrade(), "cannot reach the API"),
    ] {
        assert_says(&said, &["not all that the cluster uses was checked", gap]);
        assert!(!said.stdout.contains(UNUSED), "{said}");
    }
}
