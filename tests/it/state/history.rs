//! `get history` and `rollback`.

use super::*;

fn edit_three_times(sandbox: &Sandbox) {
    for (author, line) in [
        ("ana", "edit ig nodes --set spec.maxSize=5"),
        ("bo", "edit cluster --set spec.cloudLabels.team=ops"),
        ("ci", "create ig batch"),
    ] {
        kedger(sandbox, line).env("KEDGER_AUTHOR", author).ok();
    }
}

#[test]
fn each_revision_has_its_author_time_and_diff() {
    in_each_store(|sandbox| {
        edit_three_times(sandbox);
        let history = kedger(sandbox, "get history -o json").ok().json();
        let history = history.as_array().unwrap();
        let told = history
            .iter()
            .map(|it| format!("{} {} {}", it["revision"], it["author"], it["summary"]));
        assert_eq!(
            Vec::from_iter(told)[1..],
            [
                r#"2 "ana" "changed InstanceGroup/nodes""#,
                r#"3 "bo" "changed Cluster/demo.example.com""#,
                r#"4 "ci" "added InstanceGroup/batch""#,
            ]
        );
        let time = |it: &Value| {
            it["time"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
        };
        assert!(history.iter().map(time).is_sorted());

        let changed_lines = |flags: &str| {
            let diff = kedger(sandbox, &format!("get history {flags}")).ok().stdout;
            let lines = diff
                .lines()
                .filter(|it| it.starts_with("+ ") || it.starts_with("- "));
            String::from_iter(lines).replace(' ', "")
        };
        assert_eq!(changed_lines("--revision 3"), "-team:web+team:ops");
        assert_eq!(
            changed_lines("--from 3 --revision 1"),
            "-team:ops+team:web-maxSize:5+maxSize:4"
        );
        assert_eq!(
            kedger(sandbox, "get history --revision 1 -o yaml")
                .ok()
                .stdout,
            manifest()
        );
        let last = kedger(sandbox, "get history --limit 1").ok();
        assert_eq!(last.stdout.lines().count(), 2, "{last}");
    });
}

#[test]
fn a_rollback_stores_the_old_text_as_a_new_revision() {
    in_each_store(|sandbox| {
        edit_three_times(sandbox);
        let preview = kedger(sandbox, "rollback cluster --to-revision 1 --dry-run").ok();
        assert!(
            preview
                .stdout
                .contains("--- a/InstanceGroup/batch\n+++ /dev/null"),
            "{preview}"
        );
        assert_eq!(revisions(sandbox), 4);

        kedger(sandbox, "rollback cluster --to-revision 1").ok();
        assert_eq!(stored_text(sandbox), manifest());
        assert!(
            kedger(sandbox, "get history")
                .ok()
                .stdout
                .ends_with("rolled back to revision 1\n")
        );
        assert_says(
            &kedger(sandbox, "rollback cluster --to-revision 1").ok(),
            &["No changes"],
        );

        kedger(sandbox, "rollback cluster --to-revision 4").ok();
        assert_eq!(group_spec(sandbox, "batch")["role"], "Node");
        assert_eq!(revisions(sandbox), 6);
    });
}

#[test]
fn a_revision_that_does_not_exist_is_refused() {
    let sandbox = stored(Sandbox::with_local_state());
    for line in [
        "rollback cluster --to-revision 0",
        "rollback cluster --to-revision 2",
        "get history --revision 0",
        "get history --from 7",
    ] {
        assert_says(
            &kedger(&sandbox, line).fails(),
            &["has no revision", "the current one is 1"],
        );
    }
}
