//! `create -f`, `replace -f` and `get`.

use super::*;

#[test]
fn comments_and_order_survive_the_store() {
    in_each_store(|sandbox| {
        assert_eq!(stored_text(sandbox), manifest());
        assert_eq!(
            kedger(sandbox, "get cluster -o yaml").ok().stdout,
            CLUSTER_DOCUMENT
        );
        assert_eq!(
            kedger(sandbox, "get ig -o yaml").ok().stdout,
            GROUP_DOCUMENTS
        );

        let changed = manifest_with("maxSize: 4", "# more soon\n  maxSize: 8");
        kedger(sandbox, "replace -f -").stdin(changed.clone()).ok();
        assert_eq!(stored_text(sandbox), changed);
    });
}

#[test]
fn several_files_go_in_as_one_revision() {
    let sandbox = Sandbox::with_local_state();
    sandbox.write("cluster.yaml", CLUSTER_DOCUMENT);
    sandbox.write("groups.yaml", GROUP_DOCUMENTS);
    assert_says(
        &kedger(&sandbox, "create -f cluster.yaml").fails(),
        &["give both with -f"],
    );
    assert_says(
        &kedger(&sandbox, "create -f groups.yaml").fails(),
        &["not found"],
    );
    assert_says(
        &kedger(&sandbox, "create -f cluster.yaml -f gone.yaml").fails(),
        &["cannot read gone.yaml"],
    );

    kedger(&sandbox, "create -f cluster.yaml -f groups.yaml")
        .env_remove("KEDGER_CLUSTER_NAME")
        .ok();
    assert_eq!(stored_text(&sandbox), manifest());
    assert_eq!(revisions(&sandbox), 1);
}

#[test]
fn create_refuses_what_exists_and_replace_what_does_not() {
    let sandbox = stored(Sandbox::new());
    sandbox.write("more.yaml", manifest_with("name: nodes", "name: batch"));
    assert_says(
        &kedger(&sandbox, "create -f more.yaml").fails(),
        &["already exists", "replace --force"],
    );
    assert_says(
        &kedger(&sandbox, "replace -f more.yaml").fails(),
        &["InstanceGroup/batch", "--force"],
    );
    assert_says(
        &kedger(&sandbox, "replace -f more.yaml --name other.example.com").fails(),
        &["several clusters"],
    );
    assert_eq!(sandbox.writes(), [""; 0]);

    let output = kedger(&sandbox, "replace --force -f more.yaml").ok();
    assert_says(
        &output,
        &[
            "added InstanceGroup/batch",
            "InstanceGroup/nodes is stored but not in the files",
        ],
    );
    assert_eq!(group_spec(&sandbox, "batch"), group_spec(&sandbox, "nodes"));
    assert_says(
        &kedger(&sandbox, "replace --force -f more.yaml").ok(),
        &["No changes."],
    );
}

#[test]
fn lenient_stores_a_field_and_goes_on_warning_of_it() {
    let sandbox = Sandbox::with_local_state();
    sandbox.write(
        "all.yaml",
        manifest_with("  maxSize: 4\n", "  maxSize: 4\n  colour: red\n"),
    );
    assert_says(
        &kedger(&sandbox, "create -f all.yaml").fails(),
        &["spec.colour: unknown field", "--lenient"],
    );
    let ignored = "spec.colour: is unknown, and is ignored";
    assert_says(
        &kedger(&sandbox, "create -f all.yaml --lenient").ok(),
        &[ignored],
    );

    assert_says(
        &kedger(&sandbox, "edit ig nodes --set spec.minSize=1").ok(),
        &[ignored],
    );
    kedger(&sandbox, "edit ig nodes --set spec.flavour=mint").fails();
    kedger(&sandbox, "edit ig nodes --unset spec.colour").ok();
    assert_eq!(
        stored_text(&sandbox),
        manifest_with("minSize: 2", "minSize: 1")
    );
}

#[test]
fn get_shows_tables_and_json() {
    let sandbox = stored(Sandbox::with_local_state());
    insta::assert_snapshot!(kedger(&sandbox, "get").ok());
    assert_eq!(
        kedger(&sandbox, "get all -o json").ok().json()[2]["spec"]["nodeLabels"],
        json!({"tier": "front"})
    );
    assert_says(
        &kedger(&sandbox, "get ig batch").fails(),
        &["it has control-plane, nodes"],
    );
}

#[test]
fn full_fills_in_defaults_and_is_itself_a_manifest() {
    let sandbox = stored(Sandbox::with_local_state());
    let full = kedger(&sandbox, "get all --full -o json").ok().json();
    assert_eq!(
        full[0]["spec"]["subnets"][0]["hostnameType"],
        "resource-name"
    );
    assert_eq!(full[0]["spec"]["serviceClusterIPRange"], "100.64.0.0/13");
    assert_eq!(full[1]["spec"]["rootVolumeSize"], 64);
    assert_eq!(full[2]["spec"]["rollingUpdate"]["maxSurge"], 1);

    let text = kedger(&sandbox, "get all --full").ok().stdout;
    kedger(&sandbox, "replace -f -").stdin(text).ok();
    assert_eq!(kedger(&sandbox, "get all --full -o json").ok().json(), full);
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    let sandbox = stored(Sandbox::with_local_state());
    for (line, hint) in [
        ("get --full history", "get all --full"),
        ("get --full instances", "get all --full"),
        ("get --full backups", "get all --full"),
        ("create --lenient ig batch", "put it after"),
    ] {
        assert_says(&kedger(&sandbox, line).fails(), &[hint]);
    }
    assert_eq!(revisions(&sandbox), 1);
}
