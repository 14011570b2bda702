//! Users' strings on their way to a node's programs.

use proptest::prelude::*;
use serde_json::json;

use super::rig::*;
use crate::kubernetes_yaml;
use crate::node::redacted;
use crate::spec::tests::seeded;
use crate::spec::yaml::tests::awkward_text;

const KUBELET: &str = "/etc/kubernetes/kubelet.yaml";
const KUBEADM: &str = "/etc/kubernetes/kubeadm-cluster.yaml";
const ETCD: &str = "/etc/kubernetes/etcd.yaml";

fn with_etcd_manager(manager: serde_json::Value) -> serde_json::Value {
    json!([{"name": "main", "etcdMembers": [{"name": "a", "instanceGroup": "masters"}], "manager": manager}])
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn every_string_reaches_the_program_that_reads_it(texts in prop::collection::vec(awkward_text(), 50)) {
        let variables = texts.iter().enumerate();
        let env: Vec<_> = variables.map(|(n, text)| json!({"name": format!("V{n}"), "value": text})).collect();
        let extra = json!({"texts": texts, "keys": {&texts[0]: 1}});
        let cluster = json!({
            "masterKubelet": {"extraConfig": {"extra": extra}},
            "kubeProxy": {"extraConfig": {"extra": extra}},
            "kubeAPIServer": {"env": env},
            "etcdClusters": with_etcd_manager(json!({"env": env})),
        });
        let disk = Disk::of(&rendered("masters", cluster, json!({})));
        prop_assert_eq!(&disk.yaml(KUBELET)["extra"], &extra);
        prop_assert_eq!(&disk.yaml(KUBEADM)["apiServer"]["extraEnvs"], &json!(env));
        prop_assert_eq!(&disk.yaml(ETCD)["spec"]["containers"][0]["env"], &json!(env));
        let proxy = kubernetes_yaml::read(disk.read(KUBEADM).split_once("\n---\n").unwrap().1);
        prop_assert_eq!(&proxy.unwrap()["extra"], &extra);
    }
}

#[test]
fn taints_flags_and_addresses_stay_text() {
    let workers = json!({"taints": ["spot=yes:NoSchedule", "n=1_0:NoExecute"]});
    let disk = Disk::of(&rendered("workers", json!({}), workers));
    assert_eq!(
        disk.yaml(KUBELET)["registerWithTaints"],
        json!([
            {"key": "spot", "value": "yes", "effect": "NoSchedule"},
            {"key": "n", "value": "1_0", "effect": "NoExecute"},
        ])
    );

    let cluster = json!({
        "kubeScheduler": {"extraArgs": {"foo": "off"}},
        "etcdClusters": with_etcd_manager(json!({"listenMetricsURLs": ["http://0.0.0.0:2381", "http://host:"]})),
    });
    let disk = Disk::of(&rendered("masters", cluster, json!({})));
    assert_eq!(
        disk.yaml(KUBEADM)["scheduler"]["extraArgs"],
        json!([{"name": "foo", "value": "off"}])
    );
    let pod = disk.yaml(ETCD);
    let flags = pod["spec"]["containers"][0]["command"].as_array().unwrap();
    assert!(flags.contains(&json!(
        "--listen-metrics-urls=http://0.0.0.0:2381,http://host:"
    )));
}

#[test]
fn a_file_may_hold_our_end_marker_with_any_number_of_underscores() {
    let marker = |underscores| format!("END_OF_PRIVATE_FILE{}\n", "_".repeat(underscores));
    let content = [0, 1, 200_000, 2].map(marker).concat();
    let files = json!({"fileAssets": [{"name": "a", "content": content}]});
    let config = rendered("workers", json!({}), files);
    assert!(Disk::of(&config).read("/srv/kubernetes/assets/a") == content);
    assert!(!redacted(&config.body).contains("FILE_"));
}

#[test]
fn an_environment_hides_only_itself() {
    let env =
        json!([{"name": "A", "value": "hidden\n\nhidden: 1\n"}, {"name": "B", "value": "hidden"}]);
    let cluster = json!({
        "kubeAPIServer": {"env": env, "extraArgs": {"shown": "1"}},
        "etcdClusters": with_etcd_manager(json!({"env": env})),
    });
    let shown = redacted(&rendered("masters", cluster, json!({})).body);
    assert!(!shown.contains("hidden"), "{shown}");
    for text in [
        "  extraArgs:\n",
        "- name: shown\n",
        "    env: (not shown)\n    resources:",
    ] {
        assert!(shown.contains(text), "{text}");
    }
}
