//! Finding the store, and what happens when it fails.

use super::*;
use crate::sandbox::{CLUSTER, STATE_BUCKET};

const STATE_KEY: &str = "_kedger/clusters/demo.example.com.json";

#[test]
fn the_store_is_the_first_that_is_named() {
    let sandbox = Sandbox::with_local_state();
    let create = |flags: &str, variables: &[(&str, &str)]| {
        let command =
            kedger(&sandbox, &format!("create -f - {flags}")).env_remove("KEDGER_STATE_STORE");
        let command = variables
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value));
        command.stdin(manifest()).ok();
    };
    let has_state = |folder: &str| sandbox.home().join(folder).join(STATE_KEY).exists();
    create("", &[]);
    assert!(has_state(".kedger/state"));
    sandbox.write(".kops.yaml", "kops_state_store: configured\n");
    create("", &[("KOPS_STATE_STORE", "")]);
    assert!(has_state("configured"));
    let both = [("KOPS_STATE_STORE", "kops"), ("KEDGER_STATE_STORE", "ours")];
    create("", &both[..1]);
    assert!(has_state("kops"));
    create("", &both);
    assert!(has_state("ours"));
    create("--state flag", &both);
    assert!(has_state("flag"));
}

#[test]
fn the_cluster_is_the_first_that_is_named() {
    let sandbox = stored(Sandbox::with_local_state());
    let get = |flags: &str| {
        kedger(&sandbox, &format!("get all {flags}")).env_remove("KEDGER_CLUSTER_NAME")
    };
    assert_says(&get("").fails(), &["no cluster is named"]);
    let context = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": CLUSTER}}]});
    sandbox.write(".kube/config", context.to_string());
    assert_says(&get("").ok(), &["Using cluster from kubectl context"]);

    let kops = |flags| get(flags).env("KOPS_CLUSTER_NAME", "other.example.com");
    assert_says(
        &kops("").fails(),
        &[
            "other.example.com not found",
            "that store has demo.example.com",
        ],
    );
    kops("").env("KEDGER_CLUSTER_NAME", CLUSTER).ok();
    kops("--name Demo.Example.com").ok();
    assert_says(&get("../../etc").fails(), &["cannot be a cluster's name"]);
}

#[test]
fn a_bucket_may_be_in_another_region_and_have_a_prefix() {
    let mut sandbox = Sandbox::new();
    sandbox.state_store = format!("s3://{STATE_BUCKET}/team a/");
    kedger(&sandbox, "create -f -")
        .env("AWS_REGION", "us-west-2")
        .stdin(manifest())
        .ok();

    assert_eq!(
        kedger(&sandbox, "get all -o yaml")
            .env_remove("AWS_REGION")
            .ok()
            .stdout,
        manifest()
    );
    let key = format!("team a/{STATE_KEY}");
    sandbox.aws(
        "s3",
        "HeadObject",
        json!({"Bucket": STATE_BUCKET, "Key": key}),
    );
}

#[test]
fn a_buckets_name_may_have_dots() {
    let mut sandbox = Sandbox::with_local_state();
    let place = json!({"LocationConstraint": sandbox.region});
    sandbox.aws(
        "s3",
        "CreateBucket",
        json!({"Bucket": "state.example.com", "CreateBucketConfiguration": place}),
    );
    sandbox.state_store = "s3://state.example.com".to_owned();
    assert_eq!(stored_text(&stored(sandbox)), manifest());
}

#[test]
fn a_missing_bucket_or_credentials_is_one_clear_error() {
    let sandbox = Sandbox::new();
    let create = || kedger(&sandbox, "create -f -").stdin(manifest());
    let no_bucket = create()
        .env("KEDGER_STATE_STORE", "s3://no-such-bucket")
        .fails();
    assert_says(
        &no_bucket,
        &["bucket no-such-bucket does not exist", "hint:"],
    );
    let no_keys = create()
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .fails();
    assert_says(&no_keys, &["credentials", "hint:"]);
    assert_eq!(sandbox.writes(), [""; 0]);
}

#[test]
fn a_denied_read_is_not_taken_for_absence() {
    let sandbox = stored(Sandbox::new());
    sandbox.faults(json!({"rules": [{"effect": "error", "action": "GetObject", "code": "AccessDenied", "status": 403}]}));
    let output = kedger(&sandbox, "replace --force -f -")
        .stdin(manifest())
        .fails();
    assert_says(&output, &["AccessDenied", "s3:ListBucket"]);
    assert_eq!(sandbox.writes(), [""; 0]);
}

#[test]
fn a_damaged_or_newer_state_harms_no_neighbour() {
    let sandbox = stored(Sandbox::with_local_state());
    let state = fs::read_to_string(sandbox.home().join("state").join(STATE_KEY)).unwrap();
    for (name, text, complaint) in [
        (
            "half.example.com",
            &state[..state.len() / 2],
            "the state is damaged",
        ),
        (
            "copy.example.com",
            &state,
            "it is cluster demo.example.com's",
        ),
        (
            "newer.example.com",
            r#"{"format": 999}"#,
            "a newer kedger wrote it",
        ),
    ] {
        sandbox.write(&format!("state/_kedger/clusters/{name}.json"), text);
        assert_says(
            &kedger(&sandbox, &format!("get all {name}")).fails(),
            &[complaint],
        );
    }
    let listing = kedger(&sandbox, "get clusters")
        .env_remove("KEDGER_CLUSTER_NAME")
        .ok();
    assert_eq!(listing.stderr.matches("warning:").count(), 3);
    assert!(
        listing.stdout.lines().count() == 2 && listing.stdout.contains(CLUSTER),
        "{listing}"
    );
}

#[test]
fn a_lost_reply_to_a_conditional_write_makes_one_revision() {
    let sandbox = Sandbox::new();
    let lose_reply =
        json!({"rules": [{"effect": "lose_reply", "action": "PutObject", "key": STATE_KEY}]});
    sandbox.faults(lose_reply.clone());
    kedger(&sandbox, "create -f -").stdin(manifest()).ok();
    sandbox.faults(lose_reply);
    kedger(&sandbox, "edit ig nodes --set spec.maxSize=5").ok();

    let refused = sandbox
        .log()
        .into_iter()
        .filter(|request| request.status == 412);
    assert_eq!(refused.count(), 2, "each retry meets its own first attempt");
    assert_eq!(revisions(&sandbox), 2);
    assert_eq!(
        stored_text(&sandbox),
        manifest_with("maxSize: 4", "maxSize: 5")
    );
}

#[test]
fn two_conditional_writes_that_meet_in_flight_are_tried_again() {
    let sandbox = stored(Sandbox::new());
    let race = json!({"effect": "error", "action": "PutObject", "key": STATE_KEY, "code": "ConditionalRequestConflict", "status": 409, "times": 2});
    sandbox.faults(json!({"rules": [race]}));
    kedger(&sandbox, "edit ig nodes --set spec.maxSize=5").ok();
    assert_eq!(
        sandbox.log().iter().filter(|it| it.status == 409).count(),
        2
    );
    assert_eq!(group_spec(&sandbox, "nodes")["maxSize"], 5);
}

#[test]
fn an_edit_killed_at_any_write_leaves_a_whole_revision() {
    for (write, revisions_left) in [(1, 1), (2, 2)] {
        let sandbox = stored(Sandbox::new());
        let edit = || kedger(&sandbox, "edit ig nodes --set spec.maxSize=5");
        sandbox.faults(json!({"rules": [{"effect": "hang_after", "write": write}]}));
        let mut running = edit().spawn();
        assert!(sandbox.hangs(&mut running));
        running.kill();
        sandbox.faults(json!({}));
        assert_eq!(revisions(&sandbox), revisions_left);

        edit().ok();
        assert_eq!(revisions(&sandbox), 2);
        assert_eq!(
            kedger(&sandbox, "get history --revision 1 -o yaml")
                .ok()
                .stdout,
            manifest()
        );
    }
}

#[test]
fn a_compatible_server_has_its_own_address_and_key() {
    let (sandbox, server) = (Sandbox::with_local_state(), Sandbox::new());
    kedger(
        &sandbox,
        &format!("create -f - --state s3://{STATE_BUCKET}"),
    )
    .env_remove("AWS_ENDPOINT_URL")
    .env("S3_ENDPOINT", server.url())
    .env("S3_REGION", &server.region)
    .env("S3_ACCESS_KEY_ID", format!("SANDBOX{}", server.account))
    .env("S3_SECRET_ACCESS_KEY", "sandbox")
    .stdin(manifest())
    .ok();
    assert_eq!(stored_text(&server), manifest());
    assert_eq!(server.resources("object").len(), 1);
    assert_eq!(sandbox.log().len(), 0);
}

#[test]
fn a_role_is_assumed_for_the_cluster_and_not_for_the_store() {
    let sandbox = Sandbox::new();
    let policy = |statement| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let trust = policy(
        json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": sandbox.account}}),
    );
    let role = sandbox.aws(
        "iam",
        "CreateRole",
        json!({"RoleName": "builder", "AssumeRolePolicyDocument": trust}),
    );
    let create = || {
        kedger(&sandbox, "create cluster --zones eu-west-1a")
            .env("KOPS_AWS_ROLE_ARN", role["Role"]["Arn"].as_str().unwrap())
    };
    assert_says(&create().fails(), &["ec2:Describe"]);

    let allow = policy(
        json!({"Effect": "Allow", "Action": ["ec2:Describe*", "ssm:GetParameter*"], "Resource": "*"}),
    );
    sandbox.aws(
        "iam",
        "PutRolePolicy",
        json!({"RoleName": "builder", "PolicyName": "look", "PolicyDocument": allow}),
    );
    create().ok();
}

#[test]
fn a_server_that_ignores_conditional_writes_is_refused() {
    for header in ["If-Match", "If-None-Match"] {
        let (sandbox, server) = (Sandbox::with_local_state(), stored(Sandbox::new()));
        let on_server = |line: &str| {
            kedger(&sandbox, &format!("{line} --state s3://{STATE_BUCKET}"))
                .env("S3_ENDPOINT", server.url())
                .env("S3_REGION", &server.region)
                .env("S3_ACCESS_KEY_ID", format!("SANDBOX{}", server.account))
                .env("S3_SECRET_ACCESS_KEY", "sandbox")
        };
        let before = server.snapshot();
        server.faults(json!({"ignored_headers": [header.to_lowercase()]}));
        on_server("update cluster").ok();
        assert_eq!(server.writes(), [""; 0]);

        for command in [
            on_server("edit ig nodes --set spec.maxSize=5"),
            on_server("update cluster --yes"),
            on_server("delete cluster --yes"),
            // Through AWS_ENDPOINT_URL.
            kedger(&server, "update cluster --yes"),
        ] {
            assert_says(&command.fails(), &[&format!("ignores {header}"), "hint:"]);
            assert_eq!(server.snapshot(), before);
        }
        assert_eq!(sandbox.writes(), [""; 0]);
    }
}
