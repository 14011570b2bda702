//! `-f` with a directory, and with `--set`.

use super::*;

fn with_directory() -> Sandbox {
    let sandbox = Sandbox::with_local_state();
    sandbox.write("my base/a.yaml", CLUSTER_DOCUMENT);
    sandbox.write("my base/b.YML", GROUP_DOCUMENTS);
    sandbox
}

#[test]
fn a_directory_gives_its_manifests_in_order_and_names_what_it_passes_over() {
    let sandbox = with_directory();
    for other in ["README.md", ".hidden.yaml", "a.yaml~", "old/c.yaml"] {
        sandbox.write(&format!("my base/{other}"), "{");
    }
    sandbox.write(
        "my base/schema.json",
        kedger(&sandbox, "schema").ok().stdout,
    );
    kedger(&sandbox, "check -f 'my base/'").ok();
    let created = kedger(&sandbox, "create -f 'my base'").ok();
    assert_says(&created, &["not read in my base: old/, schema.json\n"]);
    assert_eq!(stored_text(&sandbox), manifest());

    sandbox.write("my base/c.json", r#"{"metadata": {"name": "batch"}}"#);
    let broken = kedger(&sandbox, "replace -f 'my base'").fails();
    assert_says(&broken, &["my base/c.json", "has no `kind`"]);
}

#[test]
fn a_directory_that_is_empty_or_for_kustomize_is_refused() {
    let sandbox = with_directory();
    sandbox.write("empty/README.md", "");
    assert_says(
        &kedger(&sandbox, "check -f empty").fails(),
        &["holds no manifest"],
    );
    sandbox.write("my base/kustomization.yaml", "resources: [a.yaml]\n");
    let refused = kedger(&sandbox, "create -f 'my base'").fails();
    assert_says(&refused, &["kustomize build 'my base'"]);
    let template = "toolbox template --template a.tmpl --values b.yaml --name a.example.com";
    assert_says(
        &kedger(&sandbox, template).fails(),
        &["kustomize build", "docs/environments.md"],
    );
}

#[test]
fn settings_reach_what_is_stored_and_leave_the_files_alone() {
    let sandbox = with_directory();
    kedger(
        &sandbox,
        "create -f 'my base' --set ig/nodes:spec.maxSize=8",
    )
    .ok();
    assert_eq!(
        stored_text(&sandbox),
        manifest_with("maxSize: 4", "maxSize: 8")
    );
    kedger(&sandbox, "replace -f - --unset ig/nodes:spec.maxSize")
        .stdin(manifest())
        .ok();
    assert_eq!(stored_text(&sandbox), manifest_with("  maxSize: 4\n", ""));
    assert_eq!(
        fs::read_to_string(sandbox.home().join("my base/b.YML")).unwrap(),
        GROUP_DOCUMENTS
    );

    for (line, said) in [
        ("check -f - --set spec.maxSize=8", "no documents"),
        (
            "check -f 'my base' --set spec.maxSize=8",
            "a.yaml after --set",
        ),
        (
            "check -f 'my base' --set ig/ndoes:spec.maxSize=8",
            "InstanceGroup/nodes",
        ),
        (
            "check -f 'my base' --set metadata.name=a_b",
            "cannot be a cluster's name",
        ),
        (
            "create -f 'my base' --name b.example.com",
            "--set metadata.name=",
        ),
        (
            "update cluster --set spec.deletionProtection=true",
            "--filename",
        ),
        ("create --set spec.maxSize=8 ig batch", "--filename"),
    ] {
        assert_says(&kedger(&sandbox, line).fails(), &[said]);
    }
    assert_eq!(revisions(&sandbox), 2);
}
