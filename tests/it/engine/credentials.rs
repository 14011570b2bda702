//! Credentials from a profile: an assumed role, a helper program, and single sign-on.

use super::*;

fn with_profile(sandbox: &Sandbox, command: &str, config: &str) -> Kedger {
    sandbox.write(".aws/config", config);
    let line = sandbox.line(command).env("AWS_PROFILE", "work");
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"]
        .into_iter()
        .fold(line, Kedger::env_remove)
}

#[test]
fn a_role_with_the_operators_policy_does_everything_with_no_region_set() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": sandbox.account}}]});
    let role = sandbox.aws(
        "iam",
        "CreateRole",
        json!({"RoleName": "operator", "AssumeRolePolicyDocument": trust.to_string()}),
    );
    let config = format!(
        "[profile me]\naws_access_key_id = SANDBOX{}\naws_secret_access_key = sandbox\n[profile work]\nsource_profile = me\nrole_arn = {}\n",
        sandbox.account,
        text(&role["Role"]["Arn"])
    );
    assert_says(
        &with_profile(&sandbox, APPLY, &config).fails().stderr,
        &["These credentials need"],
    );

    let policy = include_str!("../../../docs/operator-policy.json");
    sandbox.aws(
        "iam",
        "PutRolePolicy",
        json!({"RoleName": "operator", "PolicyName": "kedger", "PolicyDocument": policy}),
    );
    sandbox.clear_log();
    with_profile(&sandbox, APPLY, &config).ok();
    let assumed = sandbox
        .log()
        .iter()
        .filter(|request| request.action == "AssumeRole")
        .count();
    assert_eq!(assumed, 1, "the clients share their credentials");
    sandbox.assert_settled();
    with_profile(&sandbox, DELETE, &config).ok();
    assert_eq!(sandbox.resources("vpc").len(), 0);
}

#[test]
fn a_helper_program_is_run_once() {
    let sandbox = stored("minimal");
    let key = json!({"Version": 1, "AccessKeyId": format!("SANDBOX{}", sandbox.account), "SecretAccessKey": "sandbox"});
    sandbox.write("helper.sh", format!("echo run >>runs\necho '{key}'\n"));
    with_profile(
        &sandbox,
        "update cluster",
        "[profile work]\ncredential_process = sh helper.sh\n",
    )
    .ok();
    assert_eq!(
        std::fs::read_to_string(sandbox.home().join("runs")).unwrap(),
        "run\n"
    );
}

#[test]
fn a_single_sign_on_that_has_ended_says_to_log_in() {
    let sandbox = stored("minimal");
    let config = "[profile work]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = Admin\n[sso-session work]\nsso_region = eu-west-1\nsso_start_url = https://sso.test/start\n";
    sandbox.clear_log();
    assert_says(
        &with_profile(&sandbox, APPLY, config).fails().stderr,
        &["aws sso login"],
    );
    assert_eq!(sandbox.log().len(), 0);
}
