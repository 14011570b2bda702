mod rig;
mod text;

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::{Value, json};

use super::files::script;
use super::*;
use crate::spec::SUPPORTED_MINORS;
use rig::*;

const AWKWARD: &str = "it's \"$(touch pwned)\" `id` \\ %h {{x}}\nEND_OF_FILE\nKEDGER_EOF\n";

#[test]
fn defaults_have_built_in_digests_but_for_kubernetes_1_37_and_its_etcd() {
    let manifest = load(json!({}), json!({})).unwrap();
    for minor in SUPPORTED_MINORS {
        let version = default_patch(minor).unwrap();
        for architecture in ["amd64", "arm64"] {
            for role in [Role::Node, Role::ControlPlane] {
                let mut unpinned = unpinned_downloads(&manifest, architecture, &version, role);
                unpinned.retain(|it| !it.url.contains("/v1.37.") && !it.url.contains("/v3.7."));
                assert_eq!(unpinned, []);
            }
        }
    }
}

#[test]
fn mirrors_serve_files_checksums_and_images() {
    let assets = json!({"fileRepository": "https://mirror.test/files/", "containerRegistry": "images.test/k8s"});
    let manifest = load(
        json!({"kubernetesVersion": "1.35.0", "assets": assets}),
        json!({}),
    )
    .unwrap();
    let unpinned = unpinned_downloads(&manifest, "arm64", &Version::new(1, 35, 0), Role::Node);
    assert_eq!(
        unpinned[0].checksum_url,
        "https://mirror.test/files/release/v1.35.0/bin/linux/arm64/kubelet.sha256"
    );
    let config = try_render(&manifest, "masters").unwrap();
    for publisher in [
        "https://github.com",
        "dl.k8s.io",
        "artifacts.k8s.io",
        "get.helm.sh",
        "registry.k8s.io",
    ] {
        assert!(!config.body.contains(publisher), "{publisher}");
    }
    assert_eq!(
        Disk::of(&config).expand("$COREDNS_REPOSITORY"),
        "images.test/k8s/coredns-coredns|"
    );
}

#[test]
fn user_data_is_small_and_names_the_body() {
    for group in ["masters", "workers"] {
        let config = rendered(group, json!({}), json!({}));
        let user_data = String::from_utf8(config.user_data).unwrap();
        assert!(user_data.len() < 8192, "{}", user_data.len());
        assert!(
            config
                .key
                .ends_with(&format!("/{group}/{}", digest(&config.body)))
        );
        assert!(user_data.contains(&format!("CONFIG_KEY={}\n", config.key)));
    }
}

#[test]
fn a_boot_first_says_if_its_image_is_unsupported() {
    let user_data = String::from_utf8(rendered("workers", json!({}), json!({})).user_data).unwrap();
    let start = user_data
        .split("/opt/kedger/start <<'KEDGER_EOF'\n")
        .nth(1)
        .unwrap();
    let (before_any_call, _) = start.split_once(". /opt/kedger/lib/").unwrap();
    for (curl, dpkg, is_supported) in [
        ("echo curl 8.14.1 libcurl", "true", true),
        ("echo curl 7.88.1 libcurl", "true", true),
        ("echo curl 7.81.0 libcurl", "true", false),
        ("return 127", "true", false),
        ("echo curl 8.5.0 libcurl", "false", false),
    ] {
        let image = format!("curl() {{ {curl}; }}; command() {{ {dpkg}; }}");
        let said = bash(&format!(
            "{image}\n(\n{before_any_call}echo goes on\n)\ntrue"
        ));
        let expected = if is_supported {
            "goes on"
        } else {
            "kedger: failed: unsupported image"
        };
        assert!(said.starts_with(expected), "{curl}: {said}");
    }
}

#[test]
fn large_user_data_is_refused_unless_it_compresses() {
    let parts =
        json!([{"name": "big.sh", "type": "text/x-shellscript", "content": "true\n".repeat(4000)}]);
    let manifest = load(json!({}), json!({"additionalUserData": parts})).unwrap();
    assert!(try_render(&manifest, "workers").unwrap_err().hints()[0].contains("compressUserData"));

    let config = rendered(
        "workers",
        json!({}),
        json!({"additionalUserData": parts, "compressUserData": true}),
    );
    let mut text = String::new();
    flate2::read::GzDecoder::new(&config.user_data[..])
        .read_to_string(&mut text)
        .unwrap();
    assert!(text.contains("filename=\"nodeup.sh\"\n\n#!/bin/bash\n"));
    assert!(text.contains("filename=\"big.sh\"\n\ntrue\n"));
}

#[test]
fn users_text_stays_text() {
    let hook = json!({"name": "greet", "execContainer": {"image": "busybox", "command": ["echo", AWKWARD]}});
    let disk = Disk::of(&rendered(
        "workers",
        json!({"hooks": [hook], "kubelet": {"extraArgs": {"root-dir": AWKWARD}}}),
        json!({"fileAssets": [
            {"name": "lines", "content": AWKWARD},
            {"path": "/etc/it's $HOME", "content": "no newline"},
            {"name": "binary", "content": "AGE=", "isBase64": true},
        ]}),
    ));
    assert_eq!(disk.read("/srv/kubernetes/assets/lines"), AWKWARD);
    assert_eq!(disk.read("/etc/it's $HOME"), "no newline");
    assert_eq!(disk.read("/srv/kubernetes/assets/binary"), "\0a");
    assert!(
        disk.expand("\"${KUBELET_FLAGS[@]}\"")
            .ends_with(&format!("|--root-dir={AWKWARD}|"))
    );
    let hook = disk
        .read("/opt/kedger/hooks/greet.service")
        .replace("exec ctr", "printf '%s|'");
    let arguments = bash(&format!("ctr() {{ :; }}\n{hook}"));
    assert!(arguments.ends_with(&format!(
        "|docker.io/library/busybox:latest|greet.service|echo|{AWKWARD}|"
    )));
}

#[test]
fn a_plan_sees_our_text_and_not_what_may_hold_a_secret() {
    let secret = format!("{AWKWARD}END_OF_PRIVATE_FILE\n\nhunter2\n");
    let container = json!({"image": "busybox", "environment": {"TOKEN": secret}});
    let containerd = json!({
        "configAdditions": {"plugins.cri.registry.configs.a.auth.password": "hunter2"},
        "registryMirrors": {"docker.io": ["https://me:hunter2@mirror.test"]},
    });
    let cluster = json!({
        "fileAssets": [{"path": "/etc/<<'A'", "content": secret}, {"name": "b", "content": "hunter2"}],
        "hooks": [{"manifest": "Environment=TOKEN=hunter2"}, {"execContainer": container}],
        "containerd": containerd,
        "kubeAPIServer": {"env": [{"name": "TOKEN", "value": "hunter2"}]},
    });
    let part = json!({"name": "own.sh", "type": "text/x-shellscript", "content": secret});
    let manifest = load(cluster, json!({"additionalUserData": [part]})).unwrap();
    let control_plane = try_render(&manifest, "masters").unwrap().body;
    let user_data = try_render(&manifest, "workers").unwrap().user_data;
    let user_data = String::from_utf8(user_data).unwrap();
    for (text, ours) in [
        (control_plane, "kind: KubeletConfiguration"),
        (user_data, "CONFIG_KEY="),
    ] {
        let shown = redacted(&text);
        assert!(text.contains("hunter2") && shown.contains(ours));
        assert!(
            !shown.contains("hunter2") && !shown.contains("aHVudGVyMg"),
            "{shown}"
        );
    }
    let plain = rendered("masters", json!({}), json!({})).body;
    assert_eq!(redacted(&plain), plain);
}

#[test]
fn a_change_rolls_only_its_groups_and_is_named() {
    let before = ["masters", "workers"].map(|group| rendered(group, json!({}), json!({})));
    let only_workers = |part| [None, Some(part)];
    let only_masters = |part| [Some(part), None];
    for (cluster, workers, expected) in [
        (
            json!({"kubelet": {"maxPods": 50}}),
            json!({}),
            only_workers("kubelet"),
        ),
        (
            json!({"masterKubelet": {"maxPods": 50}}),
            json!({}),
            only_masters("kubelet"),
        ),
        (
            json!({"kubeAPIServer": {"eventTTL": "2h"}}),
            json!({}),
            only_masters("kubeAPIServer"),
        ),
        (
            json!({"kubeProxy": {"proxyMode": "ipvs"}}),
            json!({}),
            only_masters("kubeProxy"),
        ),
        (
            json!({"additionalSans": ["k8s.test"]}),
            json!({}),
            only_masters("apiNames"),
        ),
        (
            json!({"fileAssets": [{"name": "a", "roles": ["Node"]}]}),
            json!({}),
            only_workers("fileAssets"),
        ),
        (
            json!({"containerd": {"logLevel": "warn"}}),
            json!({}),
            [Some("containerd"); 2],
        ),
        (
            json!({"packages": ["nfs-common"]}),
            json!({}),
            [Some("packages"); 2],
        ),
        (json!({"warmPool": {}}), json!({}), only_workers("warmPool")),
        (
            json!({}),
            json!({"nodeLabels": {"team": "a"}}),
            only_workers("nodeLabels"),
        ),
        (
            json!({}),
            json!({"taints": ["a=b:NoSchedule"]}),
            only_workers("taints"),
        ),
        (
            json!({"cloudConfig": {"useIPBasedNodeNames": true}}),
            json!({"maxSize": 9}),
            [None; 2],
        ),
    ] {
        for ((group, before), expected) in ["masters", "workers"].iter().zip(&before).zip(expected)
        {
            let after = rendered(group, cluster.clone(), workers.clone());
            let changed = after
                .parts
                .iter()
                .filter(|(name, value)| before.parts.get(*name) != Some(value));
            let changed: Vec<_> = changed.map(|(name, _)| name.as_str()).collect();
            assert_eq!(
                changed,
                Vec::from_iter(expected),
                "{group} {cluster} {workers}"
            );
            assert_eq!(
                after.key != before.key,
                expected.is_some(),
                "{group} {cluster} {workers}"
            );
        }
    }
}

#[test]
fn a_node_is_named_as_the_cloud_controller_expects_in_every_region() {
    for (zone, domain) in [
        ("eu-west-1a", "eu-west-1.compute.internal"),
        ("us-east-1a", "ec2.internal"),
    ] {
        let subnets = json!({"subnets": [{"name": "a", "zone": zone, "type": "Public"}]});
        let disk = Disk::of(&rendered("masters", subnets, json!({})));
        let library =
            ["settings", "identity"].map(|name| disk.read(&format!("/opt/kedger/lib/{name}.sh")));
        let name = |dns_name: &str| {
            bash(&format!(
                "{}name_of i-0abc 10.0.1.5 {dns_name}",
                library.concat()
            ))
        };
        assert_eq!(
            name("ip-10-0-1-5.corp.example"),
            format!("ip-10-0-1-5.{domain}\n")
        );
        assert_eq!(name(&format!("i-0abc.{domain}")), "i-0abc\n");
    }
}

#[test]
fn a_groups_kubelet_goes_over_the_clusters() {
    let config = rendered(
        "workers",
        json!({"kubelet": {"maxPods": 50, "kubeReserved": {"cpu": "1"}, "featureGates": {"AllBeta": "true"}}}),
        json!({
            "kubelet": {"maxPods": 20, "kubeReserved": {"memory": "1Gi"}, "evictionHard": "memory.available<1Gi"},
            "nodeLabels": {"team": "a", "node-role.kubernetes.io/spot": "yes"},
            "taints": ["gpu:NoSchedule"],
        }),
    );
    let disk = Disk::of(&config);
    let kubelet = disk.yaml("/etc/kubernetes/kubelet.yaml");
    assert_eq!(kubelet["maxPods"], 20);
    assert_eq!(
        kubelet["kubeReserved"],
        json!({"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi"})
    );
    assert_eq!(kubelet["featureGates"], json!({"AllBeta": true}));
    assert_eq!(kubelet["evictionHard"], json!({"memory.available": "1Gi"}));
    assert_eq!(kubelet["clusterDNS"], json!(["100.64.0.10"]));
    assert_eq!(kubelet["registerWithTaints"][0]["key"], "gpu");
    assert!(
        disk.expand("\"${KUBELET_FLAGS[@]}\"")
            .contains("|--node-labels=team=a|")
    );
    let labels = config
        .body
        .lines()
        .nth(2)
        .unwrap()
        .strip_prefix("# labels: ")
        .unwrap();
    let labels: BTreeMap<String, String> = serde_json::from_str(labels).unwrap();
    assert_eq!(labels["node-role.kubernetes.io/spot"], "yes");
}

#[test]
fn the_api_server_gets_its_flags_and_the_files_that_they_name() {
    let server = json!({
        "auditLogPath": "/var/log/audit/kube.log",
        "auditPolicyFile": "/etc/policy.yaml",
        "auditWebhookBatchThrottleQps": "3140m",
        "enableAdmissionPlugins": ["AlwaysPullImages"],
        "oidcIssuerURL": "https://login.test",
        "oidcClientID": "kubernetes",
        "oidcRequiredClaim": ["a=1", "b=2"],
        "extraArgs": {"shutdown-delay-duration": "5s"},
    });
    let disk = Disk::of(&rendered(
        "masters",
        json!({"kubeAPIServer": server}),
        json!({}),
    ));
    let server = &disk.yaml("/etc/kubernetes/kubeadm-cluster.yaml")["apiServer"];
    for (name, value) in [
        ("anonymous-auth", "false"),
        ("audit-webhook-batch-throttle-qps", "3.14"),
        (
            "enable-admission-plugins",
            "NodeRestriction,AlwaysPullImages",
        ),
        ("oidc-required-claim", "a=1"),
        ("oidc-required-claim", "b=2"),
        ("shutdown-delay-duration", "5s"),
    ] {
        let flag = json!({"name": name, "value": value});
        assert!(
            server["extraArgs"].as_array().unwrap().contains(&flag),
            "{flag}"
        );
    }
    let mounts = server["extraVolumes"].as_array().unwrap().iter();
    let mounts: Value = mounts
        .map(|mount| json!([mount["hostPath"], mount["readOnly"]]))
        .collect();
    assert_eq!(
        mounts,
        json!([
            ["/etc/policy.yaml", true],
            ["/srv/kubernetes", true],
            ["/var/log/audit", false]
        ])
    );
}

#[test]
fn containerd_is_configured_in_the_format_of_its_version() {
    let config = |version: &str| {
        let additions = json!({"plugins.\"a.b\".on": "true", "plugins.\"a.b\".name": "7"});
        let cluster = json!({"networking": {"kubenet": {}}, "containerd": {"version": version, "configAdditions": additions}});
        Disk::of(&rendered("workers", cluster, json!({}))).read("/etc/containerd/config.toml")
    };
    let (old, new) = (config("1.7.24"), config("2.3.4"));
    assert!(
        old.starts_with("version = 2\n\n[plugins.\"a.b\"]\nname = \"7\"\non = true\n"),
        "{old}"
    );
    assert!(
        old.contains("[plugins.\"io.containerd.grpc.v1.cri\".cni]\nconf_template"),
        "{old}"
    );
    assert!(new.starts_with("version = 3\n"), "{new}");
    assert!(
        new.contains("[plugins.\"io.containerd.cri.v1.images\".pinned_images]\nsandbox"),
        "{new}"
    );
}

#[test]
fn a_worker_reaches_only_its_own_objects() {
    let manifest = load(json!({}), json!({})).unwrap();
    let statements = with_context(&manifest, |context| permissions(context, Role::Node));
    let on_s3 = statements
        .into_iter()
        .filter(|statement| statement.0["Resource"] != "*");
    let granted: Value = on_s3
        .map(|statement| json!([statement.0["Action"], statement.0["Resource"]]))
        .collect();
    let object = |key: &str| format!("arn:aws:s3:::state/root/{key}");
    let read = [
        "config/discovery",
        "config/nodes/*",
        "join/answers/${aws:userid}",
    ]
    .map(object);
    let write = [object("join/requests/${aws:userid}")];
    assert_eq!(
        granted,
        json!([[["s3:GetObject"], read], [["s3:PutObject"], write]])
    );
}

#[test]
fn the_control_plane_answers_the_pods_that_the_metadata_service_would() {
    for (metadata, address) in [
        (json!({}), "127.0.0.1|"),
        (json!({"httpPutResponseHopLimit": 2}), "0.0.0.0|"),
        (json!({"httpTokens": "optional"}), "0.0.0.0|"),
    ] {
        let mut manifest = load(json!({}), json!({})).unwrap();
        for group in &mut manifest.groups {
            group.spec.instance_metadata = serde_json::from_value(metadata.clone()).unwrap();
        }
        let disk = Disk::of(&try_render(&manifest, "masters").unwrap());
        assert_eq!(disk.expand("$METADATA_ADDRESS"), address);
    }
}

#[test]
fn text_that_would_break_a_node_is_refused_by_field() {
    for (cluster, field) in [
        (
            json!({"hooks": [{"name": "../x", "manifest": "a"}]}),
            "hooks[0]",
        ),
        (
            json!({"hooks": [{"before": ["a\nExecStart=b"], "manifest": "a"}]}),
            "hooks[0]",
        ),
        (json!({"packages": ["-oDpkg::Pre-Invoke"]}), "packages[0]"),
        (
            json!({"sysctlParameters": ["swappiness"]}),
            "sysctlParameters[0]",
        ),
        (
            json!({"fileAssets": [{"path": "relative"}]}),
            "fileAssets[0].path",
        ),
        (
            json!({"fileAssets": [{"name": "a", "mode": "rw"}]}),
            "fileAssets[0].mode",
        ),
        (
            json!({"assets": {"fileRepository": "https://a b"}}),
            "assets.fileRepository",
        ),
        (
            json!({"kubelet": {"evictionHard": "memory"}}),
            "kubelet.evictionHard",
        ),
        (
            json!({"kubelet": {"extraArgs": {"--v": "2"}}}),
            "kubelet.extraArgs",
        ),
        (
            json!({"containerd": {"registryMirrors": {"../x": []}}}),
            "containerd.registryMirrors",
        ),
    ] {
        let error = load(cluster, json!({})).unwrap_err();
        assert!(
            error.message().contains(&format!("spec.{field}")),
            "{field}: {error}"
        );
    }
}

#[test]
fn old_backups_go_with_all_their_versions_but_the_newest_stays() {
    let expired = |backups: &[&str], drop_before: &str| {
        let lines: String = backups
            .iter()
            .map(|id| format!("backups/{id}.db.gz v1\nbackups/{id}.db.gz v2\n"))
            .collect();
        let library = script!("lib/retention.sh").1;
        bash(&format!(
            "{library}expired 20260309T000000Z {drop_before} <<END\nbackups/notes.txt v1\n{lines}END\n"
        ))
    };
    let backups = [
        "20260101T000000Z-manual",
        "20260305T001500Z-scheduled",
        "20260305T003000Z-scheduled",
        "20260305T004000Z-manual",
        "20260309T001500Z-scheduled",
        "20260309T003000Z-scheduled",
    ];
    assert_eq!(
        expired(&backups, "20260201T000000Z"),
        "backups/20260101T000000Z-manual.db.gz v1\nbackups/20260101T000000Z-manual.db.gz v2\n\
         backups/20260305T003000Z-scheduled.db.gz v1\nbackups/20260305T003000Z-scheduled.db.gz v2\n"
    );
    let all_old = expired(&backups, "20270101T000000Z");
    assert_eq!(all_old.lines().count(), 10);
    assert!(!all_old.contains(backups[5]));
}

#[test]
fn defragmenting_stalls_one_member_at_a_time_and_only_while_all_are_healthy() {
    let defragmented = |wasteful: &str, falls_sick: &str| {
        let library = script!("lib/space.sh").1;
        bash(&format!(
            r#"set -euo pipefail
            {library}
            log() {{ :; }}
            other_endpoints() {{ echo b,c; }}
            etcd_ctl() {{
              case $* in
                'endpoint status'*)
                  [[ $ENDPOINTS =~ ^({wasteful})$ ]] && used=1 || used=900
                  echo '{{"dbSize":1000,"dbSizeInUse":'$used}} ;;
                'endpoint health --cluster') [[ -z ${{sick:-}} ]] ;;
                *defrag)
                  printf '(%s' "${{ENDPOINTS/https*/self}}"; sleep 0.05; printf ')'
                  [[ $ENDPOINTS != '{falls_sick}' ]] || sick=yes ;;
              esac
            }}
            defragment 500 all_healthy
            "#
        ))
    };
    assert_eq!(defragmented(".*", ""), "(b)(c)(self)");
    assert_eq!(defragmented("c", ""), "(c)");
    assert_eq!(defragmented(".*", "b"), "(b)");
}
