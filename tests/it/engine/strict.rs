//! An organisation's account: its policies, defaults and keys.

use super::*;

/// As the README has it.
pub(super) fn readme_cluster() -> String {
    let mut lines = include_str!("../../../README.md").lines();
    let line = lines.find_map(|line| line.strip_prefix("kedger create cluster "));
    format!("create cluster {}", line.unwrap())
}

/// A KMS key whose policy admits these principals of the account, such as `root`.
pub(super) fn key_for(sandbox: &Sandbox, principals: &[&str]) -> String {
    let arn = |name: &&str| format!("arn:aws:iam::{}:{name}", sandbox.account);
    let arns = Vec::from_iter(principals.iter().map(arn));
    let allow =
        json!({"Effect": "Allow", "Principal": {"AWS": arns}, "Action": "kms:*", "Resource": "*"});
    let policy = json!({"Version": "2012-10-17", "Statement": [allow]}).to_string();
    text(&sandbox.aws("kms", "CreateKey", json!({"Policy": policy}))["KeyMetadata"]["Arn"])
}

#[test]
fn the_readmes_cluster_goes_from_create_to_delete_under_the_operators_policy_alone() {
    // Its files are in a bucket of its own at first, and then in the locked and encrypted one.
    for without in [&[][..], &["foreign_buckets"]] {
        let sandbox = Sandbox::new();
        sandbox.strict(json!({"without": without}));
        sandbox.line(&readme_cluster()).ok();
        let plan = sandbox.line("update cluster").ok().stdout;
        assert!(!plan.contains("Not checked"), "{plan}");
        sandbox.line("update cluster --yes --admin").ok();
        sandbox.assert_settled();
        assert_eq!(sandbox.resources("instance").len(), 6);
        assert_eq!(sandbox.resources("bucket").len(), 2 - without.len());
        assert_eq!(sandbox.resources("vpc-endpoint").len(), 2);

        let member = "control-plane-eu-west-1a";
        let read = sandbox.on_node(
            member,
            "s3_get config/discovery; s3_put etcd/alarms /etc/passwd",
        );
        assert_says(&read, &["api-dns-name"]);
        for size in [40, 50, 60] {
            sandbox.change(
                "ig nodes-eu-west-1a",
                &[&format!("spec.kubelet.maxPods={size}")],
            );
            sandbox.apply();
        }
        sandbox.delete_all();
    }
}

#[test]
fn awkward_names_fit_aws_and_all_that_is_made_has_the_required_tag() {
    let sandbox = Sandbox::new();
    sandbox.strict(json!({"only": ["tag_policy", "operator_policy"], "required_tags": ["équipe"]}));
    let name = format!("{}.{}.com", "a".repeat(50), "b".repeat(40));
    let manifest = example("addons").replace(CLUSTER, &name);
    let run = |line: &str| sandbox.line(line).env("KEDGER_CLUSTER_NAME", &name);
    let spot =
        json!({"role": "Node", "subnets": ["a"], "minSize": 1, "maxSize": 1, "maxPrice": "0.1"});
    run("replace --force -f -")
        .stdin(manifest + &edits::document("InstanceGroup", "web.v2_spot", spot))
        .ok();
    assert_says(
        &run(APPLY).fails().stderr,
        &["A service control policy of your organisation refuses"],
    );

    run("edit cluster --set spec.cloudLabels.équipe=web").ok();
    run(APPLY).ok();
    run("update cluster --detailed-exitcode").ok();
    let groups = sandbox.snapshot()["auto-scaling-group"].take();
    let hooks = &groups[format!("web.v2_spot.{name}")]["LifecycleHooks"];
    assert_eq!(
        hooks[0]["LifecycleHookName"],
        "web-v2_spot-NTHLifecycleHook"
    );
    assert_eq!(sandbox.instances_of("web.v2_spot").len(), 1);

    run("edit cluster --set spec.cloudLabels.équipe=data").ok();
    run(APPLY).ok();
    for kind in ["listener", "security-group-rule"] {
        let mut ours = sandbox.resources(kind);
        ours.retain(|it| it["Tags"]["kedger.io/cluster-id"].is_string());
        let teams = BTreeSet::from_iter(ours.iter().map(|it| text(&it["Tags"]["équipe"])));
        assert_eq!(teams, ["data".to_owned()].into(), "{kind}");
    }
}

#[test]
fn a_template_that_leaves_metadata_tags_to_the_account_is_mended_without_a_roll() {
    let sandbox = applied("minimal");
    let (id, mut template) = sandbox.ours("launch-template", "nodes");
    let described = sandbox.aws(
        "ec2",
        "DescribeLaunchTemplateVersions",
        json!({"LaunchTemplateId": id}),
    );
    let mut data = described["LaunchTemplateVersions"][0]["LaunchTemplateData"].clone();
    assert_eq!(
        template["LaunchTemplateData"]["MetadataOptions"]["InstanceMetadataTags"].take(),
        "disabled"
    );
    data["MetadataOptions"]
        .as_object_mut()
        .unwrap()
        .remove("InstanceMetadataTags");
    data["TagSpecifications"]
        .as_array_mut()
        .unwrap()
        .retain(|it| it["ResourceType"] != "network-interface");
    let description = &described["LaunchTemplateVersions"][0]["VersionDescription"];
    let older = json!({"LaunchTemplateId": id, "LaunchTemplateData": data, "VersionDescription": description});
    sandbox.aws("ec2", "CreateLaunchTemplateVersion", older);
    let group = json!({"AutoScalingGroupName": format!("nodes.{CLUSTER}"), "LaunchTemplate": {"LaunchTemplateId": id, "Version": "$Latest"}});
    sandbox.aws("autoscaling", "UpdateAutoScalingGroup", group);
    sandbox.replace_instances("nodes");
    let size = sandbox.instances_of("nodes").len();

    sandbox.strict(json!({"only": ["metadata_defaults"]}));
    let output = sandbox.apply().stdout;
    assert_says(
        &output,
        &["allowsMetadataTags", "launchesUntagged: network-interface"],
    );
    assert!(!output.contains("must be rolled"), "{output}");
    sandbox.replace_instances("nodes");
    assert_eq!(sandbox.instances_of("nodes").len(), size);

    sandbox.change("ig nodes", &["spec.instanceMetadata.httpTokens=optional"]);
    sandbox.refuses(APPLY, &["launches only instances that require tokens"]);
}

#[test]
fn a_volume_key_that_auto_scaling_may_not_use_is_refused_in_the_plan() {
    let sandbox = stored("minimal");
    let key = key_for(&sandbox, &["root"]);
    sandbox.aws("ec2", "ModifyEbsDefaultKmsKeyId", json!({"KmsKeyId": key}));
    sandbox.refuses(
        APPLY,
        &[
            "default key for EBS",
            &key,
            "does not admit",
            "aws kms create-grant",
        ],
    );

    sandbox.faults(json!({"rules": [{"effect": "error", "action": "GetKeyPolicy", "code": "AccessDeniedException"}]}));
    assert_says(
        &sandbox.line("update cluster").ok().stdout,
        &["Not checked", "kms:GetKeyPolicy"],
    );
    sandbox.faults(json!({}));

    let role = "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling";
    let grantee = format!("arn:aws:iam::{}:{role}", sandbox.account);
    sandbox.aws(
        "kms",
        "CreateGrant",
        json!({"KeyId": key, "GranteePrincipal": grantee, "Operations": ["CreateGrant"]}),
    );
    sandbox.apply();
    assert!(!sandbox.instances_of("nodes").is_empty());
    assert!(
        sandbox
            .resources("volume")
            .iter()
            .all(|it| it["KmsKeyId"] == key)
    );

    let own = key_for(&sandbox, &["root", role]);
    let set_key = |key: &str| {
        sandbox.change(
            "ig nodes",
            &[&format!("spec.rootVolumeEncryptionKey={key}")],
        )
    };
    set_key("alias/missing");
    sandbox.refuses(APPLY, &["alias/missing, is not in eu-west-1"]);
    set_key(&own);
    sandbox.plan();
    sandbox.aws("kms", "DisableKey", json!({"KeyId": own}));
    sandbox.refuses(APPLY, &[&own, "is not enabled"]);
}

#[test]
fn a_missing_dependent_action_is_named_in_the_hint() {
    let sandbox = stored("minimal");
    let message = "User: arn:aws:iam::111122223333:user/me is not authorized to perform: ec2:GetSecurityGroupsForVpc";
    sandbox.faults(json!({"rules": [{"effect": "error", "action": "CreateLoadBalancer", "code": "AccessDenied", "message": message}]}));
    let output = sandbox.line(APPLY).fails();
    assert_says(
        &output.stderr,
        &["These credentials need ec2:GetSecurityGroupsForVpc."],
    );
}

#[test]
fn a_nat_gateway_of_a_vpc_that_is_shared_through_ram_is_known_by_its_route() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    sandbox.strict(json!({"only": ["shared_vpcs"]}));
    assert_eq!(
        sandbox.aws("ec2", "DescribeNatGateways", json!({}))["NatGateways"],
        json!([])
    );
    let before = sandbox.snapshot();
    let with_egress = |nat: &str| {
        sandbox.load(&theirs.all_borrowed());
        sandbox.change("cluster", &[&format!("spec.subnets[1].egress={nat}")]);
    };
    with_egress("nat-0123456789abcdef0");
    sandbox.refuses(APPLY, &["no NAT gateway nat-0123456789abcdef0"]);
    with_egress(&theirs.nat);
    sandbox.apply();
    sandbox.line(DELETE).ok();
    assert_same(&before, &sandbox.snapshot());
}

#[test]
fn clients_of_a_member_that_fails_or_leaves_are_made_to_reconnect() {
    let sandbox = applied("minimal");
    let attributes = sandbox.resources("target-group")[0]["Attributes"].take();
    for cause in ["target_health_state.unhealthy", "deregistration_delay"] {
        assert_eq!(
            attributes[format!("{cause}.connection_termination.enabled")],
            "true",
            "{cause}"
        );
    }
}
