//! A failure that can be known stops the plan, and what may work is let through.

mod network;
mod outside;
mod permissions;
mod quotas;
mod settings;

use super::*;

const PLAN: &str = "update cluster";

fn notes(sandbox: &Sandbox) -> String {
    let plan = sandbox.plan();
    let notes = plan["notes"].as_array().unwrap().iter();
    Vec::from_iter(notes.map(text)).join("\n")
}

fn policy(statements: Value) -> String {
    json!({"Version": "2012-10-17", "Statement": statements}).to_string()
}

/// Returns its ARN.
fn role(sandbox: &Sandbox, name: &str) -> String {
    let principal = json!({"AWS": sandbox.account, "Service": "ec2.amazonaws.com"});
    let trust = json!([{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal}]);
    let params =
        json!({"RoleName": name, "Path": "/team/", "AssumeRolePolicyDocument": policy(trust)});
    text(&sandbox.aws("iam", "CreateRole", params)["Role"]["Arn"])
}

#[test]
fn a_check_that_is_not_allowed_is_noted_and_a_plan_without_changes_makes_none() {
    let sandbox = stored("minimal");
    let denials = [
        "GetServiceQuota",
        "Simulate*",
        "GetAccountSummary",
        "DescribeAccountLimits",
    ];
    let rules =
        denials.map(|action| json!({"effect": "error", "action": action, "code": "AccessDenied"}));
    sandbox.faults(json!({"rules": rules}));
    assert_says(
        &sandbox.apply().stdout,
        &[
            "Not checked: the quotas of vCPUs (servicequotas:GetServiceQuota: AccessDenied).",
            "Not checked: your permissions (iam:SimulatePrincipalPolicy: AccessDenied).",
        ],
    );
    assert_eq!(notes(&sandbox), "");
    assert!(
        sandbox
            .log()
            .iter()
            .all(|request| request.error.as_deref() != Some("AccessDenied"))
    );
}

#[test]
fn a_launch_that_fails_all_the_same_is_told_by_the_apply() {
    let sandbox = applied("minimal");
    sandbox.faults(json!({"launch_error": "We currently do not have sufficient capacity."}));
    sandbox.change("ig nodes", &["spec.minSize=3", "spec.maxSize=3"]);
    assert_says(
        &sandbox.line(APPLY).ok().stderr,
        &[
            "warning: nodes.demo.example.com cannot launch an instance: We currently do not have sufficient capacity.",
        ],
    );
}

#[test]
fn most_of_etcd_in_one_zone_draws_a_warning() {
    let create = |zones: &str| {
        let sandbox = Sandbox::new();
        sandbox
            .line(&format!(
                "create cluster --control-plane-count 3 --zones {zones}"
            ))
            .ok();
        notes(&sandbox)
    };
    assert_says(
        &create("eu-west-1a,eu-west-1b"),
        &["Warning: 2 of etcd's 3 members are in eu-west-1a"],
    );
    assert_eq!(create("eu-west-1a,eu-west-1b,eu-west-1c"), "");
}
