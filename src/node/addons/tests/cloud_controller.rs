use super::*;

fn object(cluster: Value, kind: &str) -> Value {
    let objects = addon(cluster, "aws-cloud-controller-manager").objects;
    objects.into_iter().find(|it| it["kind"] == kind).unwrap()
}

fn pod(cluster: Value) -> Value {
    object(cluster, "DaemonSet")["spec"]["template"]["spec"].take()
}

#[test]
fn it_starts_on_a_node_with_no_network_and_every_taint() {
    let pod = pod(json!({}));
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));
    assert_eq!(
        pod["nodeSelector"],
        json!({"node-role.kubernetes.io/control-plane": ""})
    );
    assert_eq!(
        pod["containers"][0]["env"],
        json!([
            {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
            {"name": "KUBERNETES_SERVICE_PORT", "value": "443"},
        ])
    );
}

#[test]
fn it_is_installed_first_and_the_pod_network_second() {
    let bundle = catalogue_of(&manifest(controllers())).unwrap().bundle;
    let names: Vec<_> = bundle
        .lines()
        .filter_map(|it| it.strip_prefix("addon "))
        .collect();
    assert_eq!(names[..2], ["aws-cloud-controller-manager", "cilium"]);
}

#[test]
fn the_autoscaler_matches_every_supported_minor() {
    for minor in spec::SUPPORTED_MINORS {
        let version = json!({"kubernetesVersion": format!("1.{minor}.1")});
        let release = addon(with(controllers(), version), "cluster-autoscaler").release;
        let tag = release.unwrap().values["image"]["tag"].to_string();
        assert!(tag.contains(&format!("v1.{minor}.")), "{tag}");
    }
}

#[test]
fn only_kubenet_gets_routes() {
    let arguments =
        |network: &str| pod(json!({"networking": {network: {}}}))["containers"][0]["args"].take();
    assert_eq!(
        arguments("kubenet"),
        json!([
            "--allocate-node-cidrs=true",
            "--cloud-config=/etc/kubernetes/cloud/config",
            "--cloud-provider=aws",
            "--cluster-cidr=100.96.0.0/11",
            "--cluster-name=test.example.com",
            "--configure-cloud-routes=true",
            "--leader-elect=true",
            "--v=2",
        ])
    );
    for network in ["cni", "cilium", "calico", "flannel", "amazonvpc"] {
        let arguments = arguments(network).to_string();
        assert!(
            arguments.contains("--configure-cloud-routes=false"),
            "{arguments}"
        );
        assert!(!arguments.contains("cidr"), "{arguments}");
    }
}

#[test]
fn its_config_names_the_cluster_and_a_change_restarts_it() {
    assert_eq!(
        object(json!({}), "ConfigMap")["data"]["config"],
        "[Global]\nKubernetesClusterID = test.example.com\nKubernetesClusterTag = test.example.com\nRegion = eu-west-1\n"
    );
    let changed = json!({"cloudConfig": {"disableSecurityGroupIngress": true}});
    assert_ne!(object(changed, "DaemonSet"), object(json!({}), "DaemonSet"));
}

#[test]
fn a_users_flag_replaces_ours_and_stays_text() {
    let pod = pod(json!({"cloudControllerManager": {"extraArgs": {"v": "$(HOME)"}}}));
    let arguments = pod["containers"][0]["args"].to_string();
    assert!(
        arguments.contains("--v=$$(HOME)") && !arguments.contains("--v=2"),
        "{arguments}"
    );
}
