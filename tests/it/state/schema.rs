//! What the binary says about itself: schema, reference, version and completion.

use super::*;

#[test]
fn the_schema_and_the_reference_in_docs_are_current() {
    let sandbox = Sandbox::with_local_state();
    for (line, path) in [
        ("schema", "docs/schema.json"),
        ("schema -o markdown", "docs/spec-reference.md"),
    ] {
        let committed =
            fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let is_current = kedger(&sandbox, line).ok().stdout == committed;
        assert!(is_current, "run `cargo run -- {line} > {path}`");
    }
}

#[test]
fn every_field_has_a_description() {
    let sandbox = Sandbox::with_local_state();
    let reference = kedger(&sandbox, "schema -o markdown").ok().stdout;
    assert_eq!(
        Vec::from_iter(reference.lines().filter(|line| line.ends_with("|  |"))),
        [""; 0]
    );
}

#[test]
fn version_and_completion_need_no_cluster() {
    let sandbox = Sandbox::with_local_state();
    assert_eq!(
        kedger(&sandbox, "version --short").ok().stdout.trim(),
        env!("CARGO_PKG_VERSION")
    );
    assert!(
        kedger(&sandbox, "completion bash")
            .ok()
            .stdout
            .contains("--hostname-type")
    );
}
