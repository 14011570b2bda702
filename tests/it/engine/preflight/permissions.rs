use super::*;
use crate::sandbox::Request;

const OPERATOR: &str = include_str!("../../../../docs/operator-policy.json");

/// Runs a command as a role that has the operator's policy without `dropped`, and these statements.
fn as_operator(sandbox: &Sandbox, dropped: &[&str], more: Value, command: &str) -> Output {
    let operator: Value = serde_json::from_str(OPERATOR).unwrap();
    let mut statements = operator["Statement"].as_array().unwrap().clone();
    let actions = statements[0]["Action"].as_array_mut().unwrap();
    actions.retain(|action| !dropped.contains(&action.as_str().unwrap()));
    statements.extend(more.as_array().unwrap().clone());
    let params = json!({"RoleName": "operator", "PolicyName": "kedger", "PolicyDocument": policy(statements.into())});
    sandbox.aws("iam", "PutRolePolicy", params);
    let arn = format!("arn:aws:iam::{}:role/team/operator", sandbox.account);
    sandbox.line(command).env("KOPS_AWS_ROLE_ARN", arn).run()
}

#[test]
fn a_missing_permission_stops_an_apply_and_only_warns_a_dry_run() {
    let sandbox = stored("minimal");
    role(&sandbox, "operator");
    let dropped = ["autoscaling:CreateAutoScalingGroup", "iam:PassRole"];
    let saying =
        "the plan needs autoscaling:CreateAutoScalingGroup, iam:PassRole, which arn:aws:iam::";
    let refused = as_operator(&sandbox, &dropped, json!([]), APPLY);
    assert_says(&refused.stderr, &[saying, "hint:"]);
    assert_eq!((refused.code, sandbox.resources("vpc").len()), (Some(1), 0));

    let planned = as_operator(&sandbox, &dropped, json!([]), PLAN);
    assert_says(&planned.stdout, &[&format!("Warning: {saying}")]);
    assert_eq!(planned.code, Some(0));
}

#[test]
fn a_deny_on_one_resource_or_in_one_region_is_found() {
    let sandbox = stored("minimal");
    role(&sandbox, "operator");
    let deny = |action: &str, resource: &str| json!({"Effect": "Deny", "Action": action, "Resource": resource});
    let in_region = |action: &str, region: &str| {
        let mut statement = deny(action, "*");
        statement["Condition"] = json!({"StringEquals": {"aws:RequestedRegion": region}});
        statement
    };
    for statement in [
        in_region("autoscaling:CreateAutoScalingGroup", "eu-west-1"),
        in_region("iam:CreateRole", "us-east-1"),
        deny("iam:CreateRole", "arn:aws:iam::*:role/*"),
        deny("ec2:CreateVolume", "arn:aws:ec2:eu-west-1:*:volume/*"),
    ] {
        let refused = as_operator(&sandbox, &[], json!([statement]), APPLY);
        let saying = format!(
            "error: the plan needs {}, which",
            text(&statement["Action"])
        );
        assert_says(&refused.stderr, &[&saying]);
        assert_eq!(sandbox.resources("vpc").len(), 0);
    }
    let beside = json!([
        in_region("autoscaling:*", "us-east-1"),
        in_region("iam:*", "eu-west-1"),
        deny("iam:CreateRole", "arn:aws:iam::*:role/admin/*"),
    ]);
    let planned = as_operator(&sandbox, &[], beside, PLAN);
    assert_eq!(planned.code, Some(0), "{planned}");
    assert!(!planned.stdout.contains("/operator"), "{planned}");
}

#[test]
fn a_policy_that_is_narrowed_to_the_cluster_is_enough() {
    let sandbox = stored("minimal");
    role(&sandbox, "operator");
    let allow = |action: &str, resource: &str| json!({"Effect": "Allow", "Action": action, "Resource": resource});
    let mut tagged = allow("ec2:CreateVolume", "*");
    tagged["Condition"] = json!({"StringEquals": {"aws:RequestTag/KubernetesCluster": CLUSTER}});
    let narrow = json!([
        allow("iam:CreateRole", "arn:aws:iam::*:role/kedger/*"),
        allow("ec2:CreateVpc", "arn:aws:ec2:eu-west-1:*:vpc/*"),
        allow(
            "elasticloadbalancing:CreateTargetGroup",
            "arn:aws:elasticloadbalancing:*:*:targetgroup/*-demo-*"
        ),
        allow(
            "autoscaling:CreateAutoScalingGroup",
            "arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/*.demo.example.com"
        ),
        tagged,
    ]);
    let dropped = Vec::from_iter(
        narrow
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["Action"].as_str()),
    );
    let applied = as_operator(&sandbox, &dropped, narrow.clone(), APPLY);
    assert_eq!(applied.code, Some(0), "{applied}");
    assert_says(
        &applied.stdout,
        &["/operator from ec2:CreateVolume; if it does"],
    );
}

#[test]
fn the_actions_that_are_asked_about_are_those_of_the_apply() {
    let sandbox = Sandbox::new();
    sandbox.load(&examples::prepared(&sandbox, "dns-bastion"));
    sandbox.change("cluster", &["spec.nodeTerminationHandler.enabled=true"]);
    sandbox.clear_log();
    sandbox.line(APPLY).ok();
    let log = sandbox.log();
    let simulations = log
        .iter()
        .filter(|it| it.action == "SimulatePrincipalPolicy");
    let asked = simulations.flat_map(|it| it.params["ActionNames"].as_array().unwrap());
    let asked: BTreeSet<String> = asked.map(text).collect();
    let writes = log.iter().filter(|it| it.write && it.service != "s3");
    let made: BTreeSet<String> = writes.map(|it| it.iam_action.clone()).collect();
    // AWS checks these on behalf of other calls.
    let implied = [
        "ec2:CreateTags",
        "ec2:RunInstances",
        "elasticloadbalancing:AddTags",
        "iam:PassRole",
        "iam:TagRole",
    ];
    assert_eq!(
        asked,
        made.into_iter().chain(implied.map(str::to_owned)).collect()
    );
}

#[test]
fn a_boundary_or_role_that_keeps_nodes_from_their_configuration_is_named() {
    let sandbox = stored("minimal");
    let bound = |name: &str, statements: Value| {
        let params = json!({"PolicyName": name, "PolicyDocument": policy(statements)});
        let arn = text(&sandbox.aws("iam", "CreatePolicy", params)["Policy"]["Arn"]);
        sandbox.change("cluster", &[&format!("spec.iam.permissionsBoundary={arn}")]);
    };
    let all =
        |effect: &str, action: &str| json!({"Effect": effect, "Action": action, "Resource": "*"});
    let saying = "does not let nodes read their configuration in s3://kedger-state/";
    bound("denies", json!([all("Allow", "*"), all("Deny", "s3:*")]));
    sandbox.refuses(APPLY, &["policy/denies", saying]);
    bound(
        "alone",
        json!([all("Allow", "ec2:*"), all("Allow", "s3:*")]),
    );
    sandbox.refuses(
        APPLY,
        &[
            "policy/alone",
            "assume its own role",
            "allow sts:AssumeRole on arn:",
        ],
    );
    let mut tagged = all("Allow", "sts:*");
    tagged["Condition"] = json!({"Null": {"aws:PrincipalTag/KubernetesCluster": "false"}});
    bound("tagged", json!([all("Allow", "s3:*"), tagged]));
    assert_says(
        &notes(&sandbox),
        &["Warning: the permissions boundary", "assume its own role"],
    );
    bound(
        "omits",
        json!([all("Allow", "ec2:*"), all("Allow", "sts:*")]),
    );
    assert_says(
        &notes(&sandbox),
        &["Warning: the permissions boundary", saying],
    );
    bound("allows", json!([all("Allow", "*")]));
    assert_eq!(notes(&sandbox), "");

    let profile = sandbox.aws(
        "iam",
        "CreateInstanceProfile",
        json!({"InstanceProfileName": "theirs"}),
    );
    sandbox.change(
        "ig nodes",
        &[&format!(
            "spec.iam.profile={}",
            text(&profile["InstanceProfile"]["Arn"])
        )],
    );
    sandbox.refuses(APPLY, &["has no role"]);
    role(&sandbox, "workers");
    sandbox.aws(
        "iam",
        "AddRoleToInstanceProfile",
        json!({"InstanceProfileName": "theirs", "RoleName": "workers"}),
    );
    assert_says(&notes(&sandbox), &["Warning: the role workers", saying]);
}

#[test]
fn a_control_plane_role_that_trusts_its_account_may_assume_itself_if_its_policy_allows() {
    let sandbox = stored("minimal");
    let iam = |action, params| sandbox.aws("iam", action, params);
    let arn = role(&sandbox, "mine");
    let profile = iam(
        "CreateInstanceProfile",
        json!({"InstanceProfileName": "mine"}),
    );
    iam(
        "AddRoleToInstanceProfile",
        json!({"InstanceProfileName": "mine", "RoleName": "mine"}),
    );
    let profile = text(&profile["InstanceProfile"]["Arn"]);
    sandbox.change(
        "ig control-plane",
        &[&format!("spec.iam.profile={profile}")],
    );
    let allow = |actions: &[&str]| {
        let document = policy(json!([{"Effect": "Allow", "Action": actions, "Resource": "*"}]));
        iam(
            "PutRolePolicy",
            json!({"RoleName": "mine", "PolicyName": "own", "PolicyDocument": document}),
        );
    };
    let trust = |condition: Value| {
        let principal = json!({"AWS": format!("arn:aws:iam::{}:root", sandbox.account)});
        let statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal, "Condition": condition});
        iam(
            "UpdateAssumeRolePolicy",
            json!({"RoleName": "mine", "PolicyDocument": policy(json!([statement]))}),
        );
    };
    allow(&["s3:*"]);
    sandbox.refuses(APPLY, &[&format!("allow sts:AssumeRole on {arn}")]);
    allow(&["s3:*", "sts:AssumeRole"]);
    assert_eq!(notes(&sandbox), "");
    trust(json!({"Bool": {"aws:MultiFactorAuthPresent": "true"}}));
    assert_says(
        &notes(&sandbox),
        &["Warning: the control plane's role mine may not assume itself"],
    );
    trust(json!({"ArnEquals": {"aws:PrincipalArn": arn}}));
    assert_eq!(notes(&sandbox), "");

    sandbox.faults(json!({"rules": [{"effect": "error", "action": "GetInstanceProfile", "code": "AccessDenied"}]}));
    assert_says(
        &notes(&sandbox),
        &["the trust policy of the control plane's role (iam:GetInstanceProfile: AccessDenied)"],
    );
    sandbox.faults(json!({}));
    sandbox.apply();
    sandbox.clear_log();
    assert_eq!(notes(&sandbox), "");
    let is_asked = |it: &Request| it.params["InstanceProfileName"] == "mine";
    assert!(!sandbox.log().iter().any(is_asked));
}
