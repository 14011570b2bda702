use super::*;

const BUCKET: &str = "discovery";
const HOST: &str = "discovery.s3.eu-west-1.amazonaws.com";
const READ_ONLY: &str = "arn:aws:iam::aws:policy/ReadOnlyAccess";

fn make_bucket(cluster: &Cluster, name: &str, region: &str) {
    let s3 = |action, mut params: Value| {
        params["Bucket"] = name.into();
        cluster
            .sandbox
            .try_aws(region, "s3", action, params)
            .unwrap()
    };
    s3(
        "CreateBucket",
        json!({"CreateBucketConfiguration": {"LocationConstraint": region}}),
    );
    let objects = format!("arn:aws:s3:::{name}/*");
    let anyone =
        json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": objects});
    let policy = json!({"Version": "2012-10-17", "Statement": [anyone]});
    s3("DeletePublicAccessBlock", json!({}));
    s3("PutBucketPolicy", json!({"Policy": policy.to_string()}));
}

fn with_bucket_in(region: &str) -> Cluster {
    let cluster = Cluster::new();
    make_bucket(&cluster, BUCKET, region);
    cluster
}

fn discovery(prefix: &str) -> Value {
    json!({"discoveryStore": format!("s3://{BUCKET}/{prefix}"), "enableAWSOIDCProvider": true})
}

fn account(name: &str, namespace: &str) -> Value {
    json!({"name": name, "namespace": namespace, "aws": {"policyARNs": [READ_ONLY]}})
}

fn trust(cluster: &Cluster, role: &str) -> Value {
    let statement = cluster.named("role", role)["AssumeRolePolicyDocument"]["Statement"].take();
    statement.get(0).unwrap_or(&statement).clone()
}

#[test]
fn service_accounts_get_roles_that_trust_the_published_issuer() {
    let mut cluster = with_bucket_in(REGION);
    let (plain, before) = (cluster.spec.clone(), cluster.contents());
    let fields = json!({
        "serviceAccountIssuerDiscovery": discovery("one"),
        "certManager": {"enabled": true},
        "podIdentityWebhook": {"enabled": true},
        "iam": {
            "useServiceAccountExternalPermissions": true,
            "serviceAccountExternalPermissions": [account("app", "shop"), account("job", "team-*")],
        },
    });
    set(&mut cluster.spec, fields);
    cluster.apply();
    let published = |key| serde_json::from_str::<Value>(&cluster.read(BUCKET, key)).unwrap();
    let configuration = published("one/.well-known/openid-configuration");
    assert_eq!(configuration["issuer"], format!("https://{HOST}/one"));
    assert_eq!(
        configuration["jwks_uri"],
        format!("https://{HOST}/one/openid/v1/jwks")
    );
    let key = published("one/openid/v1/jwks")["keys"][0].take();
    assert!(key["n"].is_string() && key["d"].is_null(), "{key}");
    let provider = format!(
        "arn:aws:iam::{}:oidc-provider/{HOST}/one",
        cluster.sandbox.account
    );
    assert_eq!(cluster.names("oidc-provider"), [provider.as_str()]);
    assert_eq!(
        trust(&cluster, "app.shop.sa")["Principal"]["Federated"],
        provider
    );
    for (role, operator, subject) in [
        ("app.shop.sa", "StringEquals", "shop:app"),
        ("job.team-wildcard.sa", "StringLike", "team-*:job"),
        (
            "ebs-csi-controller-sa.kube-system.sa",
            "StringEquals",
            "kube-system:ebs-csi-controller-sa",
        ),
    ] {
        let condition = json!({operator: {format!("{HOST}/one:sub"): format!("system:serviceaccount:{subject}")}});
        assert_eq!(trust(&cluster, role)["Condition"], condition);
    }
    // The add-ons spell out the ARNs before the roles exist.
    for role in ["app.shop.sa", "ebs-csi-controller-sa.kube-system.sa"] {
        assert_has(
            cluster.bundle(),
            &[cluster.named("role", role)["Arn"].as_str().unwrap()],
        );
    }

    cluster.spec["serviceAccountIssuerDiscovery"]["additionalAudiences"] =
        json!(["sts.amazonaws.com"]);
    cluster.spec["iam"] = json!({"serviceAccountExternalPermissions": [account("app", "shop")]});
    assert_has(cluster.apply(), &[NO_ROLL]);
    let audiences = cluster.contents()["oidc-provider"][&provider]["ClientIDList"].take();
    assert_eq!(audiences, json!(["amazonaws.com", "sts.amazonaws.com"]));
    assert_eq!(cluster.names("role").len(), 3);
    assert_has(cluster.named("role", "masters"), &["ec2:CreateVolume"]);

    cluster.spec["serviceAccountIssuerDiscovery"] = discovery("two");
    assert_has(
        cluster.apply(),
        &["control-plane: 1 of 1 instance must be rolled"],
    );
    assert_has(trust(&cluster, "app.shop.sa"), &["/two:sub"]);
    for kind in ["object", "oidc-provider"] {
        assert_lacks(cluster.names(kind).concat(), &["/one"]);
    }

    cluster.spec = plain;
    cluster.apply();
    assert_eq!(cluster.names("role").len(), 2);
    assert_eq!(
        [cluster.names("object"), cluster.names("oidc-provider")].concat(),
        [""; 0]
    );
    cluster.delete(&before);
}

#[test]
fn deleting_the_cluster_takes_its_documents_and_leaves_the_bucket() {
    let mut cluster = with_bucket_in(REGION);
    cluster.sandbox.aws(
        "s3",
        "PutObject",
        json!({"Bucket": BUCKET, "Key": "one/theirs", "Body": "x"}),
    );
    let before = cluster.contents();
    cluster.spec["serviceAccountIssuerDiscovery"] = discovery("one");
    cluster.spec["iam"] = json!({"serviceAccountExternalPermissions": [account("app", "shop")]});
    cluster.apply();
    cluster.delete(&before);
}

#[test]
fn the_issuer_can_leave_a_bucket_that_is_gone() {
    let mut cluster = with_bucket_in(REGION);
    cluster.spec["serviceAccountIssuerDiscovery"] = discovery("one");
    cluster.apply();
    for key in ["one/.well-known/openid-configuration", "one/openid/v1/jwks"] {
        cluster
            .sandbox
            .aws("s3", "DeleteObject", json!({"Bucket": BUCKET, "Key": key}));
    }
    cluster
        .sandbox
        .aws("s3", "DeleteBucket", json!({"Bucket": BUCKET}));
    make_bucket(&cluster, "another", REGION);
    cluster.spec["serviceAccountIssuerDiscovery"]["discoveryStore"] = "s3://another".into();
    cluster.apply();
    assert_has(cluster.read("another", "openid/v1/jwks"), &["RS256"]);
}

#[test]
fn another_clusters_keys_are_never_overwritten() {
    let mut cluster = with_bucket_in(REGION);
    cluster.sandbox.aws(
        "s3",
        "PutObject",
        json!({"Bucket": BUCKET, "Key": "one/openid/v1/jwks", "Body": "{}"}),
    );
    cluster.spec["serviceAccountIssuerDiscovery"] = discovery("one");
    assert_has(cluster.refusal(), &["s3://discovery/one/openid/v1/jwks"]);
}

#[test]
fn a_bucket_that_iam_could_not_read_from_stops_the_plan() {
    for (mut cluster, reason) in [
        (Cluster::new(), "does not exist"),
        (with_bucket_in("eu-west-2"), "eu-west-2"),
    ] {
        cluster.spec["serviceAccountIssuerDiscovery"] = discovery("one");
        assert_has(cluster.refusal(), &[BUCKET, reason]);
    }
}
