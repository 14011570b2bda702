use super::*;

fn objects(settings: Value) -> BTreeMap<String, Value> {
    let cluster = json!({"authentication": {"aws": settings}});
    let objects = addon(cluster, "aws-iam-authenticator").objects.into_iter();
    let by_kind = objects.map(|it| (it["kind"].as_str().unwrap().to_owned(), it));
    by_kind.collect()
}

fn pod(objects: &BTreeMap<String, Value>) -> &Value {
    &objects["DaemonSet"]["spec"]["template"]["spec"]
}

fn has_argument(objects: &BTreeMap<String, Value>, argument: &str) -> bool {
    let arguments = pod(objects)["containers"][0]["args"].as_array().unwrap();
    arguments.contains(&json!(argument))
}

#[test]
fn mappings_are_written_as_logins_arrive() {
    let objects = objects(json!({"identityMappings": [
        {"arn": "arn:aws:iam::123456789012:role/aws-reserved/sso.amazonaws.com/Dev", "username": "dev:{{SessionName}}", "groups": ["a\"b"]},
        {"arn": "arn:aws:iam::123456789012:user/staff/ada", "username": "ada"},
    ]}));
    let file = objects["ConfigMap"]["data"]["mappings.json"]
        .as_str()
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(file).unwrap(),
        json!({
            "mapRoles": [{"rolearn": "arn:aws:iam::123456789012:role/Dev", "username": "dev:{{SessionName}}", "groups": ["a\"b"]}],
            "mapUsers": [{"userarn": "arn:aws:iam::123456789012:user/staff/ada", "username": "ada", "groups": []}],
        })
    );
    assert!(has_argument(&objects, "--cluster-id=test.example.com"));
    assert_eq!(Vec::from_iter(objects.keys()), ["ConfigMap", "DaemonSet"]);
    assert_eq!(pod(&objects)["automountServiceAccountToken"], false);
    let volumes = pod(&objects)["volumes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(volumes.filter_map(|it| it["hostPath"]["path"].as_str())),
        ["/var/aws-iam-authenticator"]
    );
}

#[test]
fn the_backends_of_kops_get_what_they_read() {
    let with_objects = objects(json!({"backendMode": "CRD", "clusterID": "prod"}));
    assert!(has_argument(
        &with_objects,
        "--backend-mode=DynamicFile,CRD"
    ));
    assert!(has_argument(&with_objects, "--cluster-id=prod"));
    assert!(with_objects.contains_key("CustomResourceDefinition"));
    assert_eq!(
        pod(&with_objects)["serviceAccountName"],
        with_objects["ServiceAccount"]["metadata"]["name"]
    );

    let with_file = objects(json!({"backendMode": "MountedFile"}));
    assert!(has_argument(&with_file, "--backend-mode=MountedFile"));
    assert_eq!(Vec::from_iter(with_file.keys()), ["DaemonSet"]);
    assert_eq!(
        pod(&with_file)["volumes"][0]["configMap"]["name"],
        "aws-iam-authenticator"
    );
}
