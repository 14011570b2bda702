//! What `export kubeconfig`, `update cluster` and `delete cluster` do to the user's kubeconfig.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::fake_kube::{Cluster, assert_says};
use crate::kubernetes_yaml;
use crate::sandbox::{CLUSTER, Output, Sandbox};

fn as_kubectl_reads(path: &Path) -> Value {
    kubernetes_yaml::read(&fs::read_to_string(path).unwrap()).unwrap()
}

#[track_caller]
fn run(sandbox: &Sandbox, line: &str, kubeconfig: &Path) -> Output {
    let words: Vec<&str> = line.split(' ').collect();
    sandbox.kedger(&words).env("KUBECONFIG", kubeconfig).ok()
}

fn apply(sandbox: &Sandbox, flags: &str, kubeconfig: &Path) -> Output {
    run(sandbox, "create cluster --zones eu-west-1a", kubeconfig);
    run(
        sandbox,
        &format!("update cluster --yes {flags}"),
        kubeconfig,
    )
}

/// The names of the clusters, contexts and users.
fn names(kubeconfig: &Path) -> [Vec<String>; 3] {
    let file = as_kubectl_reads(kubeconfig);
    ["clusters", "contexts", "users"].map(|list| {
        let items = file[list].as_array().unwrap().iter();
        items
            .map(|item| item["name"].as_str().unwrap().to_owned())
            .collect()
    })
}

/// Makes the entries what the first release wrote.
fn remove_marks(kubeconfig: &Path) {
    let mut file = as_kubectl_reads(kubeconfig);
    for item in file["clusters"].as_array_mut().unwrap() {
        item["cluster"]
            .as_object_mut()
            .unwrap()
            .remove("extensions");
    }
    fs::write(kubeconfig, serde_yaml::to_string(&file).unwrap()).unwrap();
}

const THEIRS: &str = "
current-context: work
preferences: {colors: true}
clusters:
- {name: work, cluster: {server: 'https://work.example'}}
- {name: demo.example.com, cluster: {server: old, proxy-url: 'socks5://localhost:1080', insecure-skip-tls-verify: true}}
contexts:
- {name: work, context: {cluster: work, user: me}}
- {name: demo.example.com, context: {namespace: shop}}
users:
- {name: me, user: {exec: {command: login, newField: '0420'}}}
";

#[test]
fn export_merges_into_the_users_file() {
    let cluster = Cluster::with_workers(1);
    let real = cluster.sandbox.write("dotfiles/kube", THEIRS);
    let link = cluster.sandbox.home().join("link");
    symlink(&real, &link).unwrap();
    let export = |flags: &str| {
        let files = format!("absent:{}", link.display());
        cluster
            .kedger(&format!("export kubeconfig {flags}"))
            .env("KUBECONFIG", files)
    };
    let read = || as_kubectl_reads(&real);
    let before = read();

    assert_says(&export("").ok(), &["no credential"]);
    let after = read();
    assert_eq!(
        fs::metadata(&real).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(after["current-context"], CLUSTER);
    for kept in [
        "/preferences",
        "/clusters/0",
        "/clusters/1/cluster/proxy-url",
        "/contexts/0",
        "/users",
    ] {
        assert_eq!(after.pointer(kept), before.pointer(kept), "{kept}");
    }
    let entry = &after["clusters"][1]["cluster"];
    let balancer = &cluster
        .sandbox
        .aws("elbv2", "DescribeLoadBalancers", json!({}))["LoadBalancers"][0];
    assert_eq!(
        entry["server"],
        format!("https://{}", balancer["DNSName"].as_str().unwrap())
    );
    assert_eq!(entry["tls-server-name"], format!("api.internal.{CLUSTER}"));
    assert_eq!(entry.get("insecure-skip-tls-verify"), None);

    for (flags, hours, group) in [
        ("--admin", 18, "kubeadm:cluster-admins"),
        ("--admin=1h --emergency", 1, "system:masters"),
        ("--admin=2h", 2, "kubeadm:cluster-admins"),
    ] {
        export(flags).ok();
        let user = read()["users"][1]["user"].take();
        let pem = BASE64_STANDARD.decode(user["client-certificate-data"].as_str().unwrap());
        let (_, pem) = x509_parser::pem::parse_x509_pem(&pem.unwrap()).unwrap();
        let certificate = pem.parse_x509().unwrap();
        let validity = certificate.validity();
        let seconds = validity.not_after.timestamp() - validity.not_before.timestamp();
        assert_eq!(seconds / 3600, hours);
        assert_eq!(
            certificate.subject().to_string(),
            format!("CN=kedger, O={group}")
        );
    }
    assert_says(&export("--emergency").fails(), &["--admin"]);
    export("").ok();
    assert_eq!(
        read()["contexts"][1]["context"],
        json!({"namespace": "shop", "cluster": CLUSTER, "user": CLUSTER})
    );
    export("--user me").ok();
    assert_eq!(read()["contexts"][1]["context"]["user"], "me");
    assert_says(&export("--user nobody").fails(), &["no user \"nobody\""]);

    let kept = fs::read_to_string(&real).unwrap();
    for damaged in ["clusters: [", "clusters: 3", "- a list"] {
        fs::write(&real, damaged).unwrap();
        export("--admin").fails();
        assert_eq!(fs::read_to_string(&real).unwrap(), damaged);
    }
    let usual = cluster.sandbox.home().join(".kube/config");
    for (command, has_key) in [
        ("export kubecfg --all", false),
        ("update cluster --yes", false),
        ("update cluster --yes --admin", true),
    ] {
        cluster.kedger(command).ok();
        let written = fs::read_to_string(&usual).unwrap();
        assert_says(&written, &[CLUSTER]);
        assert_eq!(written.contains("client-key-data"), has_key, "{command}");
        fs::remove_file(&usual).unwrap();
    }

    fs::write(&real, kept).unwrap();
    cluster
        .kedger("delete cluster --yes")
        .env("KUBECONFIG", &link)
        .ok();
    let left = read();
    assert_eq!(left["users"], before["users"]);
    assert_eq!(left["clusters"], json!([before["clusters"][0]]));
    assert_eq!(left["contexts"], json!([before["contexts"][0]]));
    assert_eq!(left["current-context"], "");
}

const BY_HAND: &str = r#"# Mine.
apiVersion: v1
kind: Config
current-context: "off"
clusters:
  - name: "off"  # The old one.
    cluster: &old {server: "https://old.example", insecure-skip-tls-verify: yes}
  - name: '1_000'
    cluster:
      <<: *old
contexts:
  - name: "off"
    context: {cluster: "off", namespace: "no", user: "y"}
users:
  - name: "y"
    user:
      exec:
        args: ["0-3", "0x1F", '012']
        installHint: |
          Ask the help desk.
preferences: {}
"#;

#[test]
fn the_rest_of_the_file_stays_as_it_was_written() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("config", BY_HAND);
    let before = as_kubectl_reads(&path);
    apply(&sandbox, "--admin", &path);
    assert!(
        names(&path)
            .iter()
            .all(|list| list.last().unwrap() == CLUSTER)
    );

    let variants = [
        format!("{before:#}"),
        format!("\u{feff}---\n{}", BY_HAND.trim_end().replace('\n', "\r\n")),
        "# Nothing yet.".to_owned(),
        "apiVersion: v1\nclusters: null\ncontexts: []\ncurrent-context: \"\"\nusers:\n".to_owned(),
    ];
    for text in variants {
        let other = sandbox.write("other", &text);
        let before = as_kubectl_reads(&other);
        run(&sandbox, "export kubeconfig --admin", &other);
        assert!(
            names(&other)
                .iter()
                .all(|list| list.last().unwrap() == CLUSTER)
        );
        let after = as_kubectl_reads(&other);
        for list in ["clusters", "contexts", "users"] {
            let theirs = before[list].as_array().cloned().unwrap_or_default();
            assert!(
                after[list].as_array().unwrap().starts_with(&theirs),
                "{text}"
            );
        }
        let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok();
        assert_eq!(is_json(&fs::read_to_string(other).unwrap()), is_json(&text));
    }

    run(&sandbox, "delete cluster --yes", &path);
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        BY_HAND.replace("current-context: \"off\"", "current-context: \"\"")
    );
}

#[test]
fn a_namesake_in_another_account_keeps_its_entries() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let path = first.home().join("config");
    apply(&first, "--admin", &path);
    let marked = fs::read_to_string(&path).unwrap();
    let unmarked = first.write("unmarked", &marked);
    remove_marks(&unmarked);
    apply(&second, "--create-kube-config=false", &path);

    let qualified = format!("{CLUSTER}@{}", second.account);
    for path in [&path, &unmarked] {
        let before = as_kubectl_reads(path);
        for _ in 0..2 {
            let output = run(&second, "export kubeconfig --admin", path);
            assert_says(&output, &[&qualified, "another cluster's"]);
        }
        let after = as_kubectl_reads(path);
        assert_eq!(names(path), [[CLUSTER, &qualified]; 3]);
        for list in ["clusters", "contexts", "users"] {
            assert_eq!(after[list][0], before[list][0]);
        }
    }

    let only_first = first.write("only-first", &marked);
    let only_unmarked = first.write("only-unmarked", &marked);
    remove_marks(&only_unmarked);
    // A tool that knows no marks has put the first cluster over the second's entry.
    let overwritten = first.home().join("overwritten");
    run(&second, "export kubeconfig --admin", &overwritten);
    let (mut file, key) = (as_kubectl_reads(&overwritten), "certificate-authority-data");
    file["clusters"][0]["cluster"][key] =
        as_kubectl_reads(&only_first)["clusters"][0]["cluster"][key].take();
    fs::write(&overwritten, file.to_string()).unwrap();

    let all = [&path, &unmarked, &only_first, &only_unmarked, &overwritten];
    let listed = std::env::join_paths(all).unwrap();
    run(&second, "delete cluster --yes", Path::new(&listed));
    for path in all {
        assert_eq!(names(path), [[CLUSTER]; 3], "{}", path.display());
    }
    assert_eq!(fs::read_to_string(&only_first).unwrap(), marked);

    run(&first, "export kubeconfig", &unmarked);
    run(&first, "delete cluster --yes", Path::new(&listed));
    for path in all {
        assert!(names(path).iter().all(Vec::is_empty), "{}", path.display());
    }
}

#[test]
fn a_cluster_that_is_made_again_takes_its_predecessors_entries() {
    let sandbox = Sandbox::new();
    let path = sandbox.home().join("config");
    apply(&sandbox, "--admin", &path);
    let before = as_kubectl_reads(&path);
    run(
        &sandbox,
        "delete cluster --yes",
        &sandbox.home().join("elsewhere"),
    );

    assert_says(
        &apply(&sandbox, "--create-kube-config=true", &path),
        &["no credential"],
    );
    assert_eq!(names(&path), [vec![CLUSTER], vec![CLUSTER], vec![]]);
    assert_ne!(as_kubectl_reads(&path)["clusters"], before["clusters"]);
}
