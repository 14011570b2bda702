//! IAM logins, the credential plugins, and profiles with MFA or from `aws login`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::fake_kube::keys::file as key_file;
use crate::fake_kube::{Cluster, assert_says};
use crate::sandbox::{CLUSTER, Kedger, REGION, STATE_BUCKET, Sandbox, python};

const MAPPINGS: &str = "spec.authentication.aws.identityMappings";
const DEVICE: &str = "arn:aws:iam::123456789012:mfa/ada";
/// The one code that the sandbox takes.
const CODE: &str = "123456\n";

/// Makes a role that the account's users may assume under the condition, and returns its ARN.
fn role(sandbox: &Sandbox, name: &str, condition: Value, statements: Value) -> String {
    let document =
        |statements| json!({"Version": "2012-10-17", "Statement": statements}).to_string();
    let trust = json!([{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": sandbox.account}, "Condition": condition}]);
    let made = json!({"RoleName": name, "AssumeRolePolicyDocument": document(trust)});
    let made = sandbox.aws("iam", "CreateRole", made);
    let policy =
        json!({"RoleName": name, "PolicyName": "own", "PolicyDocument": document(statements)});
    sandbox.aws("iam", "PutRolePolicy", policy);
    made["Role"]["Arn"].as_str().unwrap().to_owned()
}

fn everything() -> Value {
    json!({"Effect": "Allow", "Action": "*", "Resource": "*"})
}

fn keys(sandbox: &Sandbox) -> String {
    let account = &sandbox.account;
    format!("aws_access_key_id = SANDBOX{account}\naws_secret_access_key = sandbox\n")
}

/// Writes the profile `work`, in which ada has this role.
fn assume(sandbox: &Sandbox, arn: &str, more: &str) {
    let work = format!("source_profile = me\nrole_arn = {arn}\nrole_session_name = ada\n{more}");
    let config = format!("[profile me]\n{}[profile work]\n{work}", keys(sandbox));
    sandbox.write(".aws/config", config);
}

fn without_keys(command: Kedger) -> Kedger {
    let command = command.env_remove("AWS_ACCESS_KEY_ID");
    command.env_remove("AWS_SECRET_ACCESS_KEY")
}

fn at_work(command: Kedger) -> Kedger {
    without_keys(command).env("AWS_PROFILE", "work")
}

fn kubeconfig(sandbox: &Sandbox) -> Value {
    serde_yaml::from_slice(&fs::read(sandbox.home().join(".kube/config")).unwrap()).unwrap()
}

/// The exported user's plugin, as kubectl would run it from a shell that knows of no cluster.
fn plugin(sandbox: &Sandbox) -> Kedger {
    let exec = kubeconfig(sandbox)["users"][0]["user"]["exec"].take();
    let own = fs::canonicalize(env!("CARGO_BIN_EXE_kedger")).unwrap();
    assert_eq!(exec["command"], json!(own));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let command = (sandbox
        .kedger(&[])
        .args(exec["args"].as_array().unwrap().iter().map(text)))
    .env_remove("KEDGER_STATE_STORE")
    .env_remove("KEDGER_CLUSTER_NAME");
    let variables = exec["env"].as_array().into_iter().flatten();
    variables.fold(command, |command, it| {
        command.env(&text(&it["name"]), text(&it["value"]))
    })
}

/// Asks the sandbox's STS what the authenticator would: who signed this token for that cluster?
fn signer(sandbox: &Sandbox, answer: &Value, cluster_id: &str) -> Option<String> {
    let token = answer["status"]["token"].as_str().unwrap();
    let url = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap());
    let (url, host) = (
        String::from_utf8(url.unwrap()).unwrap(),
        format!("sts.{REGION}.amazonaws.com"),
    );
    let query = url.strip_prefix(&format!("https://{host}/?")).unwrap();
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap();
    let request = (client.get(format!("{}/?{query}", sandbox.url())))
        .header("host", host)
        .header("accept", "application/json")
        .header("x-k8s-aws-id", cluster_id);
    let reply: Value = request
        .send()
        .unwrap()
        .error_for_status()
        .ok()?
        .json()
        .unwrap();
    let arn = &reply["GetCallerIdentityResponse"]["GetCallerIdentityResult"]["Arn"];
    Some(arn.as_str().unwrap().to_owned())
}

fn token(sandbox: &Sandbox) -> Kedger {
    at_work(sandbox.kedger(&["helpers", "iam-token", "--cluster-id=c", "--region", REGION]))
}

fn map(cluster: &Cluster, arn: &str) {
    let mappings = json!([{"arn": arn, "username": "dev:{{SessionName}}", "groups": ["dev"]}]);
    let edit = cluster.kedger("edit cluster --set");
    edit.args([format!("{MAPPINGS}={mappings}")]).ok();
}

fn is_published(cluster: &Cluster) -> bool {
    let key = json!({"Bucket": STATE_BUCKET, "Key": format!("{}config/authority", cluster.root)});
    let object = cluster.sandbox.try_aws(REGION, "s3", "GetObject", key);
    object.is_ok_and(|it| !it["Body"].as_str().unwrap().contains("PRIVATE"))
}

#[test]
fn a_member_exports_and_logs_in_with_no_way_to_the_keys() {
    let cluster = Cluster::with_workers(1);
    let sandbox = &*cluster.sandbox;
    let readable = [
        "clusters/*",
        "nodes/*/config/discovery",
        "nodes/*/config/authority",
    ]
    .map(|key| format!("arn:aws:s3:::{STATE_BUCKET}/_kedger/{key}"));
    let reads = json!([{"Effect": "Allow", "Action": "s3:GetObject", "Resource": readable}]);
    let arn = role(sandbox, "developers", json!({}), reads);
    assume(sandbox, &arn, "");
    let export = |flags: &str| at_work(cluster.kedger(&format!("export kubeconfig {flags}")));
    assert_says(
        &export("").fails(),
        &["until `authentication.aws` is applied"],
    );
    assert_says(&export("--iam").fails(), &["takes no IAM logins"]);

    map(&cluster, &arn);
    assert_says(
        &cluster
            .kedger("update cluster --yes --create-kube-config=false")
            .ok(),
        &[
            "+ object config/authority",
            "dev:{{SessionName}}",
            "authentication",
        ],
    );
    cluster.kedger("update cluster --detailed-exitcode").ok();
    assert!(is_published(&cluster));
    for flag in ["--admin", "--auth-plugin"] {
        assert_says(&export(flag).fails(), &["AccessDenied"]);
    }
    assert_says(&export("").ok(), &["logs in with your IAM identity"]);
    let authority =
        kubeconfig(sandbox)["clusters"][0]["cluster"]["certificate-authority-data"].take();
    let authority = String::from_utf8(BASE64_STANDARD.decode(authority.as_str().unwrap()).unwrap());
    assert!(
        cluster
            .keys
            .contains(&format!("file ca.crt\n{}", authority.unwrap()))
    );

    let answer = without_keys(plugin(sandbox)).ok();
    assert_eq!(answer.stderr, "");
    let signed = signer(sandbox, &answer.json(), CLUSTER).unwrap();
    assert!(signed.ends_with(":assumed-role/developers/ada"), "{signed}");
    assert_eq!(signer(sandbox, &answer.json(), "another.example.com"), None);

    // An administrator's apply leaves the login its profile, and gives it the new id.
    cluster.change("cluster", &["spec.authentication.aws.clusterID=prod"]);
    let answer = without_keys(plugin(sandbox)).ok().json();
    assert_eq!(signer(sandbox, &answer, "prod"), Some(signed));

    cluster
        .kedger("edit cluster --unset spec.authentication")
        .ok();
    assert_says(
        &cluster.kedger("update cluster --yes").ok(),
        &["- object config/authority"],
    );
    assert!(!is_published(&cluster));
}

#[test]
fn a_role_without_the_keys_plans_a_mappings_removal_for_another_to_apply() {
    let cluster = Cluster::with_workers(1);
    let sandbox = &*cluster.sandbox;
    let denial = json!({"Effect": "Deny", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::*/config/keys"});
    let arn = role(sandbox, "planner", json!({}), json!([everything(), denial]));
    assume(sandbox, &arn, "");
    map(&cluster, &arn);
    assert_says(
        &at_work(cluster.kedger("update cluster")).fails(),
        &["Later plans do without them"],
    );
    cluster.kedger("update cluster --yes --admin").ok();
    let user = || kubeconfig(sandbox)["users"][0]["user"].take();

    cluster
        .kedger(&format!("edit cluster --set {MAPPINGS}=[]"))
        .ok();
    assert_says(
        &at_work(cluster.kedger("update cluster --save-plan plan.json")).ok(),
        &[
            "0 to create, 1 to update",
            "role/planner",
            "nobody is mapped",
        ],
    );
    let certificate = user();
    cluster.kedger("update cluster --plan plan.json --yes").ok();
    assert_eq!(user(), certificate);
    cluster.kedger("export kubeconfig --iam").ok();
    assert_eq!(user()["exec"]["args"][1], "iam-token");
    assert_eq!(user().get("client-key-data"), None);
}

#[test]
fn the_admin_plugin_signs_a_certificate_each_time_and_the_file_holds_none() {
    let cluster = Cluster::with_workers(1);
    let sandbox = &*cluster.sandbox;
    cluster.kedger("export kubeconfig --admin").ok();
    cluster
        .kedger("export kubeconfig --auth-plugin --admin=2h")
        .ok();
    assert_eq!(
        kubeconfig(sandbox)["users"][0]["user"].get("client-key-data"),
        None
    );

    let [first, second] = [(); 2].map(|()| plugin(sandbox).env("USER", "ada").ok());
    assert_eq!(first.stderr, "");
    assert_ne!(first.stdout, second.stdout);
    let status = first.json()["status"].take();
    let text = status["clientCertificateData"].as_str().unwrap();
    let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes()).unwrap();
    let certificate = pem.parse_x509().unwrap();
    assert_eq!(
        certificate.subject().to_string(),
        "CN=kedger-ada, O=kubeadm:cluster-admins"
    );
    let renewal: jiff::Timestamp = status["expirationTimestamp"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let margin = certificate.validity().not_after.timestamp() - renewal.as_second();
    assert!((600..=780).contains(&margin), "{margin}");
}

#[test]
fn a_rotation_publishes_each_stages_authorities_and_leaves_the_login() {
    let cluster = Cluster::with_workers(1);
    let sandbox = &*cluster.sandbox;
    let denial = json!({"Effect": "Deny", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::*/config/keys"});
    let arn = role(sandbox, "member", json!({}), json!([everything(), denial]));
    assume(sandbox, &arn, "");
    map(&cluster, &arn);
    cluster.kedger("update cluster --yes").ok();
    let login = kubeconfig(sandbox)["users"].take();

    for (until, trusted) in [("--until trust", 2), ("", 1)] {
        let quickly = "--yes --skip-backup --validate-count 1";
        let rotate = format!("rotate keypair kubernetes-ca {until} {quickly}");
        cluster.kedger(&rotate).ok();
        assert_eq!(kubeconfig(sandbox)["users"], login);

        let theirs = format!("theirs-{trusted}");
        at_work(cluster.kedger(&format!("export kubeconfig --kubeconfig {theirs}"))).ok();
        let keys = cluster.api().holders.stored(sandbox);
        let authorities = key_file(&keys, "ca.crt");
        assert_eq!(authorities.matches("BEGIN").count(), trusted);
        let exported = fs::read_to_string(sandbox.home().join(theirs)).unwrap();
        assert!(exported.contains(&BASE64_STANDARD.encode(authorities)));
    }
}

/// Prints the key of the session that botocore, on which the AWS CLI is built, finds in its cache.
const CLI_SESSION: &str = "
import os, sys
from botocore.credentials import AssumeRoleCredentialFetcher, JSONFileCache
asked = dict(SerialNumber=sys.argv[2], RoleSessionName='ada', DurationSeconds=7200)
cache = JSONFileCache(os.path.join(sys.argv[3], '.aws/cli/cache'))
fetcher = AssumeRoleCredentialFetcher(None, None, sys.argv[1], asked, mfa_prompter=sys.exit, cache=cache)
print(fetcher.fetch_credentials()['access_key'])
";

#[test]
fn an_mfa_profile_asks_once_and_shares_its_session_with_the_aws_cli() {
    let sandbox = Sandbox::new();
    let with_mfa = json!({"Bool": {"aws:MultiFactorAuthPresent": "true"}});
    let arn = role(&sandbox, "guarded", with_mfa, json!([everything()]));
    assume(
        &sandbox,
        &arn,
        &format!("mfa_serial = {DEVICE}\nduration_seconds = 7200\n"),
    );
    let create = || at_work(sandbox.kedger(&["create", "cluster", "--zones", "eu-west-1a"]));
    assert_says(&create().fails(), &["profile work", "six digits"]);
    assert_says(&create().stdin("000000\n").fails(), &["invalid MFA"]);
    assert_says(
        &create().stdin(CODE).ok(),
        &[&format!("Enter MFA code for {DEVICE}")],
    );

    let answer = token(&sandbox).ok();
    assert_eq!(answer.stderr, "");
    assert!(
        signer(&sandbox, &answer.json(), "c")
            .unwrap()
            .ends_with("/guarded/ada")
    );
    let mut cached = fs::read_dir(sandbox.home().join(".aws/cli/cache")).unwrap();
    let file = cached.next().unwrap().unwrap().path();
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let mut session: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let mut cli = python();
    cli.args(["-c", CLI_SESSION, &arn, DEVICE])
        .arg(sandbox.home());
    let found = String::from_utf8(cli.output().unwrap().stdout).unwrap();
    assert_eq!(session["Credentials"]["AccessKeyId"], found.trim());

    session["Credentials"]["Expiration"] = "2020-01-01T00:00:00UTC".into();
    fs::write(&file, session.to_string()).unwrap();
    assert_says(&token(&sandbox).fails(), &["Enter MFA code"]);
    let with_keys = sandbox
        .kedger(&["get", "clusters"])
        .env("AWS_PROFILE", "work");
    assert_eq!(with_keys.ok().stderr, "");
}

#[test]
fn a_role_is_assumed_from_an_mfa_session_that_has_its_own_keys() {
    let sandbox = Sandbox::new();
    let with_mfa = json!({"Bool": {"aws:MultiFactorAuthPresent": "true"}});
    let gate = role(&sandbox, "gate", with_mfa, json!([everything()]));
    let inner = role(&sandbox, "inner", json!({}), json!([everything()]));
    let config = format!(
        "[profile me]\n{}[profile gate]\nsource_profile = me\nrole_arn = {gate}\nmfa_serial = {DEVICE}\n\
         [profile work]\nsource_profile = gate\nrole_arn = {inner}\nrole_session_name = ada\n\
         [profile self]\n{}source_profile = self\nrole_arn = {gate}\nmfa_serial = {DEVICE}\nrole_session_name = bob\n",
        keys(&sandbox),
        keys(&sandbox),
    );
    sandbox.write(".aws/config", config);
    for (profile, session) in [("work", "/inner/ada"), ("self", "/gate/bob")] {
        let answer = token(&sandbox).env("AWS_PROFILE", profile).stdin(CODE).ok();
        assert!(
            signer(&sandbox, &answer.json(), "c")
                .unwrap()
                .ends_with(session)
        );
    }
}

#[test]
fn a_profile_from_aws_login_gets_its_credentials_from_the_aws_cli() {
    let sandbox = Sandbox::new();
    let arn = role(&sandbox, "console", json!({}), json!([everything()]));
    let login = "login_session = arn:aws:iam::123456789012:user/ada";
    let config = format!(
        "[profile me]\n{login}\n[profile work]\nsource_profile = me\nrole_arn = {arn}\nrole_session_name = ada\n"
    );
    sandbox.write(".aws/config", config);
    let with_cli = |script: &str, profile: &str| {
        let program = sandbox.write("bin/aws", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}:/usr/bin:/bin", program.parent().unwrap().display());
        token(&sandbox)
            .env("PATH", path)
            .env("AWS_PROFILE", profile)
    };
    let ended = with_cli("echo 'Your session has expired.' >&2; exit 255", "me");
    assert_says(&ended.fails(), &["session has expired", "`aws login`"]);

    let key = json!({"Version": 1, "AccessKeyId": format!("SANDBOX{}", sandbox.account), "SecretAccessKey": "sandbox"});
    let asked = "configure export-credentials --format process --profile me";
    let script = format!("[ \"$*\" = '{asked}' ] && echo '{key}'");
    for (profile, identity) in [("me", ":user/sandbox"), ("work", "/console/ada")] {
        let answer = with_cli(&script, profile).ok().json();
        assert!(signer(&sandbox, &answer, "c").unwrap().ends_with(identity));
    }
}
