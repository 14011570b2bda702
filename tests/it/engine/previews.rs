//! What previews must say: which cluster, which fields of the spec, which instances.

use super::*;

#[test]
fn every_preview_and_question_names_its_cluster_account_and_region() {
    let sandbox = applied("minimal");
    let worker = text(&sandbox.instances_of("nodes")[0]["InstanceId"]);
    let whom = format!("luster {CLUSTER} in eu-west-1, account {}", sandbox.account);
    sandbox.change("ig nodes", &["spec.maxSize=5"]);
    sandbox.aws(
        "ec2",
        "DeleteVolume",
        json!({"VolumeId": sandbox.id_of("volume", "a.etcd-main")}),
    );
    let backup = sandbox.snapshot()["object"].as_object().unwrap().keys().find_map(|key| {
        let root = key.strip_suffix("config/keys")?.strip_prefix("kedger-state/")?;
        Some(json!({"Bucket": "kedger-state", "Key": format!("{root}backups/20260101T000000Z-manual.db.gz"), "Body": ""}))
    });
    sandbox.aws("s3", "PutObject", backup.unwrap());
    for line in [
        "rolling-update cluster --cloudonly",
        "rolling-update cluster --cloudonly --abort",
        &format!("delete instance {worker} --cloudonly"),
        "delete cluster",
        "delete cluster --unregister",
        "upgrade cluster",
        "rollback cluster --to-revision 1 --dry-run",
        "restore cluster --backup 20260101T000000Z-manual",
    ] {
        assert_says(&sandbox.line(line).ok().to_string(), &[&whom]);
    }
    assert_says(
        &sandbox.line("delete ig nodes").fails().stderr,
        &[&format!("{whom}?")],
    );
    let roll = sandbox
        .line("rolling-update cluster --cloudonly -o json")
        .ok()
        .json();
    assert_eq!(
        json!([roll["cluster"], roll["region"], roll["account"]]),
        json!([CLUSTER, "eu-west-1", sandbox.account])
    );
}

#[test]
fn files_and_plans_of_another_cluster_than_the_environments_are_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("ours.yaml", example("minimal"));
    sandbox.write(
        "other.yaml",
        example("minimal").replace(CLUSTER, "other.example.com"),
    );
    let mismatch = format!("for other.example.com, but KEDGER_CLUSTER_NAME is {CLUSTER}");
    for line in [
        "update cluster -f other.yaml --save-plan plan.json",
        "update cluster --plan plan.json",
        "create -f other.yaml",
    ] {
        assert_says(&sandbox.line(line).ok().stderr, &[&mismatch]);
    }
    for line in [
        "update cluster -f ours.yaml",
        "update cluster other.example.com -f other.yaml",
    ] {
        assert!(
            !sandbox
                .line(line)
                .ok()
                .stderr
                .contains("KEDGER_CLUSTER_NAME")
        );
    }
}

#[test]
fn a_change_to_the_spec_alone_is_shown_field_by_field_but_for_secrets() {
    let sandbox = applied("minimal");
    let with = |fields: &str| {
        sandbox.write("new.yaml", format!("{}{fields}", example("minimal")));
        sandbox.line("update cluster -f new.yaml").ok().stdout
    };
    assert_says(
        &with("  rollingUpdate: {maxUnavailable: 100%}\n"),
        &[
            "+     spec.rollingUpdate.maxUnavailable: 100%",
            "Only the stored spec changes",
        ],
    );
    assert_says(&with("  # Why.\n"), &["only comments or layout"]);
    let hidden = with(
        "  fileAssets: [{name: token, content: hunter2}]\n  kubelet: {extraArgs: {v: \"2\"}}\n",
    );
    assert_says(
        &hidden,
        &["spec.fileAssets: [", "spec.kubelet.extraArgs: (a secret)"],
    );
    assert!(!hidden.contains("hunter2"), "{hidden}");
}

#[test]
fn a_smaller_group_loses_the_instances_that_the_plan_names_and_no_others() {
    let sandbox = applied("minimal");
    sandbox.scale("nodes", 4);
    let ids = || {
        BTreeSet::from_iter(
            sandbox
                .instances_of("nodes")
                .iter()
                .map(|it| text(&it["InstanceId"])),
        )
    };
    sandbox.change("ig nodes", &["spec.maxSize=2"]);
    let save = "update cluster --cloudonly --save-plan plan.json -o json";
    let leaving = || -> BTreeSet<String> {
        serde_json::from_value(sandbox.line(save).ok().json()["nodes"][0]["leaving"].take())
            .unwrap()
    };
    let replaced = leaving().pop_first().unwrap();
    sandbox.aws(
        "autoscaling",
        "TerminateInstanceInAutoScalingGroup",
        json!({"InstanceId": replaced, "ShouldDecrementDesiredCapacity": false}),
    );
    let apply = "update cluster --plan plan.json --yes";
    sandbox.refuses(apply, &["which instances would be terminated"]);

    let (before, named) = (ids(), leaving());
    let output = sandbox.line(apply).ok();
    assert_eq!((named.len(), ids()), (2, &before - &named));
    assert_says(
        &output.stdout,
        &Vec::from_iter(named.iter().map(String::as_str)),
    );
}

#[test]
fn a_group_does_not_shrink_onto_a_released_instance() {
    let sandbox = applied("minimal");
    let workers = sandbox.instances_of("nodes");
    sandbox.tag(&text(&workers[0]["InstanceId"]), &[(CLUSTER_TAG, "shared")]);
    sandbox.change("ig nodes", &["spec.minSize=0", "spec.maxSize=0"]);
    sandbox.refuses(APPLY, &["cannot shrink to 0"]);
    sandbox.change("ig nodes", &["spec.maxSize=1"]);
    sandbox.apply();
    assert_eq!(
        sandbox.instances_of("nodes")[0]["InstanceId"],
        workers[0]["InstanceId"]
    );
}

#[test]
fn an_encrypted_volume_stays_so_and_can_always_be_attached() {
    let sandbox = applied("minimal");
    let plain = "spec.etcdClusters[0].etcdMembers[0].encryptedVolume=false";
    sandbox.refuses(
        &format!("edit cluster --set {plain}"),
        &["encryptedVolume of etcd member a: true -> false"],
    );

    // An account can encrypt what the spec does not.
    let sandbox = stored("minimal");
    sandbox.change("cluster", &[plain]);
    sandbox.apply();
    let role = sandbox.ours("role", "masters").1.to_string();
    assert_says(
        &role,
        &[
            "kms:GenerateDataKeyWithoutPlaintext",
            "ec2.eu-west-1.amazonaws.com",
        ],
    );
}

#[test]
fn kubectls_context_for_a_namesake_does_not_choose_this_cluster() {
    let (ours, theirs) = (applied("minimal"), applied("minimal"));
    let kubeconfig = ours.home().join("kubeconfig");
    let by_context =
        |sandbox: &Sandbox, line: &str| sandbox.line(line).env("KUBECONFIG", &kubeconfig);
    let roll = || {
        by_context(&ours, "rolling-update cluster --cloudonly").env_remove("KEDGER_CLUSTER_NAME")
    };
    by_context(&theirs, "export kubeconfig").ok();
    assert_says(
        &roll().fails().stderr,
        &[&format!(
            "context is for {CLUSTER} in account {}",
            theirs.account
        )],
    );
    by_context(&ours, "export kubeconfig").ok();
    assert_says(&roll().ok().stdout, &[&ours.account]);
}
