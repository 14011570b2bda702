//! What nodes and their pods may ask of AWS.

use super::*;

#[test]
fn a_worker_reaches_only_its_own_objects() {
    let manifest = manifest(json!({}));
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
        let mut manifest = manifest(json!({}));
        for group in &mut manifest.groups {
            group.spec.instance_metadata = serde_json::from_value(metadata.clone()).unwrap();
        }
        let disk = Disk::of(&try_render(&manifest, "masters").unwrap());
        assert_eq!(disk.expand("$METADATA_ADDRESS"), address);
    }
}
