//! `edit`, with an editor and with `--set`.

use super::*;

#[test]
fn set_and_unset_change_only_their_own_lines() {
    in_each_store(|sandbox| {
        let line = "edit ig nodes --set spec.minSize=3,spec.nodeLabels.example.com/code=0420 --unset spec.machineType";
        let output = kedger(sandbox, line).ok();

        let expected = manifest_with("minSize: 2", "minSize: 3")
            .replace("  machineType: m5.large\n", "")
            .replace(
                "tier: front\n",
                "tier: front\n    example.com/code: \"0420\"\n",
            );
        assert_eq!(stored_text(sandbox), expected);
        assert!(
            output
                .stdout
                .contains("-  minSize: 2 # one spare\n+  minSize: 3 # one spare\n")
        );
    });
}

#[test]
fn every_index_of_unset_counts_from_the_list_as_it_was() {
    let sandbox = stored(Sandbox::with_local_state());
    kedger(
        &sandbox,
        "edit cluster --set spec.sshAccess=10.0.0.0/24,10.0.1.0/24,10.0.2.0/24",
    )
    .ok();
    kedger(
        &sandbox,
        "edit cluster --unset spec.sshAccess[0] --unset spec.sshAccess[1]",
    )
    .ok();
    let cluster = kedger(&sandbox, "get all -o json").ok().json();
    assert_eq!(cluster[0]["spec"]["sshAccess"], json!(["10.0.2.0/24"]));
}

#[test]
fn a_set_that_changes_nothing_stores_nothing() {
    let sandbox = stored(Sandbox::new());
    let line = "edit cluster --set spec.kubernetesApiAccess=203.0.113.0/24 --unset spec.sshAccess";
    assert_says(&kedger(&sandbox, line).ok(), &["No changes."]);
    assert_eq!(sandbox.writes(), [""; 0]);
}

#[test]
fn a_bad_set_is_refused_with_a_hint() {
    let sandbox = stored(Sandbox::new());
    let refusals = [
        "ig nodes --set spec.minSize=5",
        "ig nodes --set spec.minSiz=1",
        "ig nodes --set spec.minSize",
        "ig nodes --unset spec.machineTyp",
        "ig nodes --set metadata.name=other",
        "ig workers --set spec.minSize=1",
        "cluster --set spec.subnets[3].cidr=172.20.64.0/19",
        "cluster --set spec.subnets.hostnameType=ip-name",
        "cluster --set spec.subnets[0].hostnameType=ip",
        "cluster --set spec.subnets[0].name=renamed",
        "cluster",
    ];
    let told = refusals.map(|line| {
        format!(
            "$ edit {line}\n{}",
            kedger(&sandbox, &format!("edit {line}")).fails()
        )
    });
    insta::assert_snapshot!(told.join("\n"));
    assert_eq!(sandbox.writes(), [""; 0]);
}

#[test]
fn the_editors_text_is_stored_as_typed() {
    in_each_store(|sandbox| {
        let script = r#"sed -i.old 's/maxSize: 4/maxSize:   6  # for the sale/' "$1"; rm "$1.old""#;
        let output = with_editor(sandbox, "edit ig nodes", script).ok();

        assert_eq!(
            stored_text(sandbox),
            manifest_with("maxSize: 4", "maxSize:   6  # for the sale")
        );
        assert!(
            output.stdout.contains("-  maxSize: 4\n+  maxSize:   6"),
            "{output}"
        );
        assert_eq!(drafts(sandbox), [""; 0]);
    });
}

#[test]
fn an_invalid_edit_reopens_with_the_errors_on_top() {
    let sandbox = stored(Sandbox::with_local_state());
    let script = r#"
        if [ -e first ]; then cp "$1" second; sed 's/^  taint:/  taints:/' second > "$1"
        else touch first; echo '  taint: [gpu:NoSchedule] # mine' >> "$1"; fi"#;
    with_editor(&sandbox, "edit ig nodes", script).ok();

    let reopened = fs::read_to_string(sandbox.home().join("second")).unwrap();
    let line = reopened
        .lines()
        .position(|it| it.starts_with("  taint:"))
        .unwrap()
        + 1;
    assert!(reopened.starts_with("#kedger| Correct this"), "{reopened}");
    assert!(reopened.contains(&format!(".yaml:{line}:3]")), "{reopened}");
    assert!(reopened.contains("did you mean `taints`?"), "{reopened}");
    assert_eq!(
        stored_text(&sandbox),
        manifest() + "  taints: [gpu:NoSchedule] # mine\n"
    );
}

#[test]
fn giving_up_or_a_failed_editor_keeps_what_was_typed() {
    for (script, reason) in [
        (
            r#"grep -q typed "$1" || echo '  typed: [' >> "$1""#,
            "invalid YAML",
        ),
        (
            r#"grep -q typed "$1" || printf -- '---\nkind: typed\n' >> "$1""#,
            "apiVersion",
        ),
        (r#"echo '# typed' >> "$1"; exit 3"#, "failed"),
        (
            r#"grep -q typed "$1" || printf '# typed caf\351\n' >> "$1""#,
            "UTF-8",
        ),
    ] {
        let sandbox = stored(Sandbox::with_local_state());
        let output = with_editor(&sandbox, "edit ig nodes", script).fails();

        assert_says(&output, &[reason, "your text is in"]);
        let [draft] = drafts(&sandbox).try_into().unwrap();
        assert!(
            draft.starts_with("# Where the site runs.") && draft.contains("typed"),
            "{draft}"
        );
        assert_eq!(revisions(&sandbox), 1);
    }
}

#[test]
fn an_untouched_or_emptied_file_stores_nothing() {
    let sandbox = stored(Sandbox::new());
    assert_says(
        &with_editor(&sandbox, "edit cluster", "true").ok(),
        &["No changes."],
    );
    assert_says(
        &with_editor(&sandbox, "edit cluster", r#": > "$1""#).ok(),
        &["cancelled"],
    );
    assert_eq!(sandbox.writes(), [""; 0]);
    assert_eq!(drafts(&sandbox), [""; 0]);
}

#[test]
fn a_save_of_the_same_document_meanwhile_is_a_conflict() {
    in_each_store(|sandbox| {
        let script = r#"export KEDGER_AUTHOR=bo; kedger edit ig nodes --set spec.maxSize=9; echo '# mine' >> "$1""#;
        let output = with_editor(sandbox, "edit ig nodes", script).fails();

        assert_says(
            &output,
            &[
                "conflict",
                "InstanceGroup/nodes",
                "bo saved revision 2",
                "your text is in",
            ],
        );
        assert_eq!(
            stored_text(sandbox),
            manifest_with("maxSize: 4", "maxSize: 9")
        );
        assert!(drafts(sandbox)[0].ends_with("# mine\n"));
    });
}

#[test]
fn a_save_of_another_document_meanwhile_is_no_conflict() {
    in_each_store(|sandbox| {
        let script =
            r#"kedger edit cluster --set spec.cloudLabels.team=ops; echo '# mine' >> "$1""#;
        with_editor(sandbox, "edit ig nodes", script).ok();

        assert_eq!(
            stored_text(sandbox),
            manifest_with("team: web", "team: ops") + "# mine\n"
        );
        assert_eq!(revisions(sandbox), 3);
    });
}

#[test]
fn two_edits_that_are_invalid_together_are_a_conflict() {
    let sandbox = stored(Sandbox::with_local_state());
    kedger(
        &sandbox,
        "edit cluster --set 'spec.subnets[1]={name: spare, zone: eu-west-1b, type: Public}'",
    )
    .ok();
    let script = r#"kedger edit cluster --unset 'spec.subnets[1]'
        text=$(sed 's/\[main\]/[spare]/' "$1"); echo "$text" > "$1""#;
    let output = with_editor(&sandbox, "edit ig nodes", script).fails();

    assert_says(
        &output,
        &["conflict", "there is no subnet `spare`", "your text is in"],
    );
    assert_eq!(stored_text(&sandbox), manifest());
}

#[test]
fn edits_of_different_groups_at_once_all_land() {
    in_each_store(|sandbox| {
        let create = |n| kedger(sandbox, &format!("create ig extra-{n}")).spawn();
        for running in Vec::from_iter((0..6).map(create)) {
            let output = running.wait();
            assert_eq!(output.code, Some(0), "{output}");
        }
        assert_eq!(
            kedger(sandbox, "get ig")
                .ok()
                .stdout
                .matches("extra-")
                .count(),
            6
        );
        assert_eq!(revisions(sandbox), 7);
    });
}
