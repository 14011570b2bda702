//! Properties of loading and of `--set`.

mod any_input;
mod set;

use proptest::test_runner::{Config, RngSeed};

use super::{Document, File, split};

/// A valid cluster that mixes YAML's styles.
const MANIFEST: &str = include_str!("styles.yaml");

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn file(bytes: impl Into<Vec<u8>>) -> [File; 1] {
    let (name, bytes) = ("test.yaml".to_owned(), bytes.into());
    [File { name, bytes }]
}

fn documents() -> Vec<Document> {
    let parts = split(&file(MANIFEST)).unwrap();
    parts.into_iter().map(|part| part.document).collect()
}

#[test]
fn the_sample_is_valid() {
    assert_eq!(
        super::load(&file(MANIFEST), false)
            .unwrap()
            .manifest
            .groups
            .len(),
        2
    );
}

#[test]
fn an_environment_at_any_depth_may_hold_a_secret() {
    let mut cluster = documents().remove(0);
    assert!(!cluster.may_hold_secret());
    cluster
        .set("spec.etcdClusters[0].manager.env[0].value=hunter2")
        .unwrap();
    assert!(cluster.may_hold_secret());
}
