//! Buckets that are locked, under a KMS key, or another account's.

use reqwest::Method;

use super::strict::key_for;
use super::*;
use crate::sandbox::STATE_BUCKET;

impl Sandbox {
    /// Runs the nodes' own S3 functions with the role of a group's instance.
    #[track_caller]
    pub(super) fn on_node(&self, group: &str, script: &str) -> String {
        let instance =
            json!({"instance": self.instances_of(group)[0]["InstanceId"], "region": self.region});
        let issued = self.control(Method::POST, "credentials", &instance);
        let [id, secret, token] =
            ["AccessKeyId", "SecretAccessKey", "Token"].map(|it| text(&issued[it]));
        let options = self.write(
            "curl",
            format!("user = \"{id}:{secret}\"\nheader = \"x-amz-security-token: {token}\"\n"),
        );
        let objects = self.snapshot()["object"].take();
        let mut paths = objects.as_object().unwrap().keys();
        let root = paths
            .find_map(|path| path.strip_suffix("config/discovery"))
            .unwrap();
        let (bucket, root) = root.split_once('/').unwrap();
        let common =
            include_str!("../../../templates/node/lib/common.sh").replace("\n. /opt/", "\n# ");
        let whole = format!(
            "{}imds() {{ :; }}\ncredentials() {{ echo {}; }}\n{common}{}{script}",
            include_str!("../../../templates/node/lib/aws.sh"),
            options.display(),
            include_str!("../../../templates/node/lib/batch.sh"),
        );
        let output = std::process::Command::new("bash")
            .args(["-c", &whole])
            .current_dir(self.home())
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("AWS_ENDPOINT_URL", self.url())])
            .envs([
                ("BUCKET", bucket),
                ("BUCKET_REGION", &self.region),
                ("ROOT", root),
            ])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn on_bucket(&self, bucket: &str, action: &str, mut params: Value) -> Value {
        params["Bucket"] = bucket.into();
        self.aws("s3", action, params)
    }

    /// How many versions the bucket has of the files of nodes, delete markers aside.
    fn node_file_versions(&self) -> usize {
        let listed = self.on_bucket(
            STATE_BUCKET,
            "ListObjectVersions",
            json!({"Prefix": "_kedger/nodes/"}),
        );
        listed["Versions"].as_array().map_or(0, Vec::len)
    }
}

fn encrypt(sandbox: &Sandbox, bucket: &str, key: &str) {
    let rule = json!({"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}});
    sandbox.on_bucket(
        bucket,
        "PutBucketEncryption",
        json!({"ServerSideEncryptionConfiguration": {"Rules": [rule]}}),
    );
}

fn bucket_policy(sandbox: &Sandbox, bucket: &str, effect: &str, action: &str) {
    let statement = json!({"Effect": effect, "Principal": "*", "Action": action, "Resource": format!("arn:aws:s3:::{bucket}/*")});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
    sandbox.on_bucket(bucket, "DeletePublicAccessBlock", json!({}));
    sandbox.on_bucket(
        bucket,
        "PutBucketPolicy",
        json!({"Policy": policy.to_string()}),
    );
}

/// Updates, the nodes' own deletes and the cluster's delete, in a versioned bucket. Returns what the last one said.
fn lives_in(protect: impl Fn(&Sandbox)) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.on_bucket(
        STATE_BUCKET,
        "PutBucketVersioning",
        json!({"VersioningConfiguration": {"Status": "Enabled"}}),
    );
    protect(&sandbox);
    sandbox.load(&example("minimal"));
    for pods in [40, 50, 60, 70] {
        sandbox.change("ig nodes", &[&format!("spec.kubelet.maxPods={pods}")]);
        sandbox.apply();
    }
    let objects = sandbox.snapshot()["object"].to_string();
    // The first, which instances use, and the last two.
    assert_eq!(objects.matches("config/nodes/nodes/").count(), 3);

    let script = "
        for key in join/a join/a join/ab backups/old backups/new; do s3_put $key /etc/passwd; done
        s3_purge join/a; s3_purge join/a; s3_purge join/none
        s3_list_versions backups/ | grep old | s3_delete_versions
        mkdir join; echo x | tee join/b:1 >join/c; s3_each put join/* >/dev/null
        echo join/c >closing; s3_purge_listed join/ closing; s3_purge_listed join/ closing
        s3_list join/; s3_list backups/";
    assert_eq!(
        sandbox.on_node("control-plane", script),
        "join/ab\njoin/b:1\nbackups/new\n"
    );

    let said = sandbox.line(DELETE).ok().stderr;
    assert_eq!(sandbox.resources("object").len(), 0);
    (sandbox, said)
}

#[test]
fn a_versioned_bucket_keeps_nothing_of_a_clusters_files() {
    let (sandbox, said) = lives_in(|_| {});
    assert_eq!(sandbox.node_file_versions(), 0);
    assert!(!said.contains("old versions"), "{said}");
}

#[test]
fn object_lock_jams_nothing() {
    let (sandbox, said) = lives_in(|it| it.strict(json!({"only": ["locked_buckets"]})));
    assert!(sandbox.node_file_versions() > 0);
    assert_says(&said, &["keeps old versions", "object lock"]);
}

#[test]
fn mfa_delete_jams_nothing() {
    let (_, said) = lives_in(|it| {
        let versioning = json!({"Status": "Enabled", "MFADelete": "Enabled"});
        it.on_bucket(
            STATE_BUCKET,
            "PutBucketVersioning",
            json!({"VersioningConfiguration": versioning}),
        );
    });
    assert_says(&said, &["keeps old versions", "Mfa Authentication"]);
}

#[test]
fn a_deny_on_version_deletes_jams_nothing() {
    let (_, said) =
        lives_in(|it| bucket_policy(it, STATE_BUCKET, "Deny", "s3:DeleteObjectVersion"));
    assert_says(&said, &["keeps old versions", "s3:DeleteObjectVersion"]);
}

#[test]
fn a_delete_that_cannot_even_hide_the_keys_fails_and_keeps_the_state() {
    let sandbox = applied("minimal");
    sandbox.faults(
        json!({"rules": [{"effect": "error", "action": "DeleteObjects", "code": "AccessDenied"}]}),
    );
    assert_says(
        &sandbox.line(DELETE).fails().stderr,
        &["cannot delete node-files"],
    );
    sandbox.faults(json!({}));
    sandbox.delete_all();
}

#[test]
fn nodes_get_a_bucket_of_their_own_where_the_states_would_not_admit_them() {
    let elsewhere = |it: &Sandbox| it.strict(json!({"only": ["foreign_buckets"]}));
    let closed_key = |it: &Sandbox| encrypt(it, STATE_BUCKET, &key_for(it, &["user/sandbox"]));
    let open_key = |it: &Sandbox| encrypt(it, STATE_BUCKET, &key_for(it, &["root"]));
    for (prepare, reason) in [
        (elsewhere as fn(&Sandbox), Some("is in another account")),
        (closed_key, Some("encrypts with arn:aws:kms:")),
        (open_key, None),
    ] {
        let sandbox = Sandbox::new();
        prepare(&sandbox);
        sandbox.load(&example("minimal"));
        let output = sandbox.apply().stdout;
        assert_eq!(
            output.contains("+ bucket kedger-"),
            reason.is_some(),
            "{output}"
        );
        assert_says(&output, reason.as_slice());
        assert_says(
            &sandbox.on_node("nodes", "s3_get config/discovery"),
            &["api-dns-name"],
        );
        sandbox.delete_all();
    }
}

#[test]
fn a_config_base_that_nodes_could_not_read_is_refused() {
    let with_config_base = |prepare: fn(&Sandbox)| {
        let sandbox = stored("minimal");
        prepare(&sandbox);
        sandbox.change(
            "cluster",
            &[&format!("spec.configBase=s3://{STATE_BUCKET}/nodes")],
        );
        sandbox
    };
    let closed_key =
        with_config_base(|it| encrypt(it, STATE_BUCKET, &key_for(it, &["user/sandbox"])));
    closed_key.refuses(
        APPLY,
        &["nodes cannot read their configuration", "encrypts with"],
    );
    let elsewhere = with_config_base(|it| it.strict(json!({"only": ["foreign_buckets"]})));
    assert_says(
        &elsewhere.line("update cluster").run().to_string(),
        &[
            "read their configuration in `configBase`",
            "is in another account",
        ],
    );
    let open_key = with_config_base(|it| encrypt(it, STATE_BUCKET, &key_for(it, &["root"])));
    assert_eq!(open_key.plan()["notes"], json!([]));
}

#[test]
fn anyone_can_read_the_issuers_documents_in_a_locked_bucket_under_a_kms_key() {
    for conditions in [&["locked_buckets", "bucket_keys"][..], &["foreign_buckets"]] {
        let sandbox = Sandbox::with_local_state();
        let bucket = format!("discovery-{}", sandbox.account);
        let place = json!({"CreateBucketConfiguration": {"LocationConstraint": sandbox.region}});
        sandbox.on_bucket(&bucket, "CreateBucket", place);
        bucket_policy(&sandbox, &bucket, "Allow", "s3:GetObject");
        sandbox.strict(json!({"only": conditions}));
        sandbox.load(&example("minimal"));
        let store = format!("spec.serviceAccountIssuerDiscovery.discoveryStore=s3://{bucket}/demo");
        sandbox.change("cluster", &[&store]);
        sandbox.apply();
        let (key, http) = (
            "demo/openid/v1/jwks",
            reqwest::blocking::Client::builder().no_proxy(),
        );
        let http = http.build().unwrap();
        let fetch = || {
            http.get(format!("{}/{bucket}/{key}", sandbox.url()))
                .send()
                .unwrap()
        };
        assert_eq!(fetch().status(), 200);

        if conditions.contains(&"bucket_keys") {
            let stored = sandbox.on_bucket(&bucket, "GetObject", json!({"Key": key}));
            let again = json!({"Key": key, "Body": stored["Body"], "Metadata": stored["Metadata"], "ChecksumAlgorithm": "SHA256"});
            sandbox.on_bucket(&bucket, "PutObject", again);
            assert_eq!(fetch().status(), 400);
            assert_says(&sandbox.apply().stdout, &["encryptedWithKms"]);
            assert_eq!(fetch().status(), 200);
        }
    }
}
