//! What is borrowed, released or someone else's stays as it is.

use super::*;

fn tags_of(sandbox: &Sandbox, subnet: &str) -> Value {
    sandbox.snapshot()["subnet"][subnet]["Tags"].take()
}

#[test]
fn a_borrowed_network_gets_only_subnet_tags_and_loses_them_again() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    // What kops once took for a claim of ownership.
    sandbox.tag(
        &theirs.vpc,
        &[("KubernetesCluster", CLUSTER), (CLUSTER_TAG, "owned")],
    );
    sandbox.tag(
        &theirs.public,
        &[
            ("KubernetesCluster", CLUSTER),
            ("kubernetes.io/role/elb", "theirs"),
        ],
    );
    let before = sandbox.snapshot();
    sandbox.load(&theirs.all_borrowed());
    sandbox.apply();

    let mut during = sandbox.snapshot();
    let (public, private) = (
        tags_of(&sandbox, &theirs.public),
        tags_of(&sandbox, &theirs.private),
    );
    assert_eq!(
        [
            &public[CLUSTER_TAG],
            &private[CLUSTER_TAG],
            &public["kubernetes.io/role/elb"],
            &private["kubernetes.io/role/internal-elb"]
        ],
        ["shared", "shared", "theirs", "1"]
    );
    for subnet in [&theirs.public, &theirs.private] {
        during["subnet"][subnet]["Tags"] = before["subnet"][subnet]["Tags"].clone();
    }
    for kind in [
        "vpc",
        "subnet",
        "route-table",
        "natgateway",
        "elastic-ip",
        "internet-gateway",
        "vpc-endpoint",
    ] {
        let untagged = |snapshot: &Value| {
            snapshot[kind]
                .to_string()
                .replace(r#","Tags":null"#, "")
                .replace(r#""Tags":null,"#, "")
        };
        assert_eq!(untagged(&before), untagged(&during), "{kind}");
    }
    sandbox.line(DELETE).ok();
    assert_same(&before, &sandbox.snapshot());
}

#[test]
fn subnet_tags_can_be_turned_off_and_then_come_off() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    let before = tags_of(&sandbox, &theirs.public);
    sandbox.load(&theirs.manifest());
    sandbox.apply();
    assert_ne!(tags_of(&sandbox, &theirs.public), before);
    sandbox.change("cluster", &["spec.DisableSubnetTags=true"]);
    sandbox.apply();
    assert_eq!(tags_of(&sandbox, &theirs.public), before);
}

#[test]
fn role_tags_stay_until_the_last_cluster_leaves() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    let before = sandbox.snapshot();
    let neighbour = format!("{CLUSTER}.au");
    sandbox.load(&theirs.all_borrowed());
    sandbox.apply();
    sandbox
        .line(&format!("{APPLY} -f -"))
        .stdin(theirs.all_borrowed().replace(CLUSTER, &neighbour))
        .ok();

    let preview = sandbox.line(DELETE).ok().stdout;
    let (going, kept) = preview.split_once("Keep:").unwrap();
    assert_says(going, &[&format!("addedTag {CLUSTER_TAG}")]);
    assert!(!going.contains("kubernetes.io/role/"), "{preview}");
    assert_says(
        kept,
        &[&format!(
            "kubernetes.io/role/elb on {}: another cluster",
            theirs.public
        )],
    );
    let tags = tags_of(&sandbox, &theirs.public);
    assert_eq!(
        (&tags["kubernetes.io/role/elb"], &tags[CLUSTER_TAG]),
        (&json!("1"), &Value::Null)
    );
    sandbox
        .line(&format!("update cluster {neighbour} --detailed-exitcode"))
        .ok();
    sandbox.line(&format!("{DELETE} {neighbour}")).ok();
    assert_same(&before, &sandbox.snapshot());
}

#[test]
fn a_subnet_retagged_shared_is_never_changed_and_stays_with_what_it_needs() {
    let sandbox = applied("ha-private");
    let subnet = sandbox.id_of("subnet", "a");
    sandbox.tag(&subnet, &[(CLUSTER_TAG, "shared")]);
    sandbox.assert_settled();
    let released = sandbox.ours("subnet", "a").1;
    sandbox.change("cluster", &["spec.cloudLabels.team=web"]);
    assert_says(
        &sandbox.apply().stdout,
        &["is released, so it stays as it is: tag team is missing"],
    );
    assert_eq!(sandbox.ours("subnet", "a").1, released);

    let needed = [
        ("subnet", "a"),
        ("route-table", "private-eu-west-1a"),
        ("natgateway", "utility-a"),
        ("elastic-ip", "utility-a"),
        ("subnet", "utility-a"),
        ("route-table", ""),
        ("internet-gateway", ""),
        ("vpc", ""),
    ];
    let needed: BTreeSet<String> = needed
        .iter()
        .map(|(kind, name)| sandbox.id_of(kind, name))
        .collect();
    let preview = sandbox.line("delete cluster -o json").ok().json();
    assert_eq!(
        preview["kept"]
            .as_array()
            .unwrap()
            .iter()
            .map(|kept| text(&kept["id"]))
            .collect::<BTreeSet<_>>(),
        needed
    );
    sandbox.line(DELETE).ok();
    let left = sandbox.snapshot();
    let left = left
        .as_object()
        .unwrap()
        .values()
        .flat_map(|all| all.as_object().unwrap());
    assert_eq!(
        left.filter(|(_, it)| it["Tags"]["KubernetesCluster"] == CLUSTER)
            .map(|(id, _)| id.clone())
            .collect::<BTreeSet<_>>(),
        needed
    );
    assert_eq!(sandbox.ours("subnet", "a").1, released);
    assert_says(
        &sandbox
            .ours("route-table", "private-eu-west-1a")
            .1
            .to_string(),
        &[&subnet, &sandbox.id_of("natgateway", "utility-a")],
    );
}

#[test]
fn a_released_subnet_that_leaves_the_spec_is_not_pruned() {
    let sandbox = stored("hostnames");
    sandbox.change("ig nodes", &["spec.subnets=[a]"]);
    sandbox.apply();
    let subnet = sandbox.id_of("subnet", "b");
    sandbox.tag(&subnet, &[(CLUSTER_TAG, "shared")]);
    sandbox.change("cluster", &["spec.subnets[1]"]);
    assert_says(
        &sandbox.apply().stdout,
        &[&format!("({subnet}): it is tagged shared")],
    );
    assert_eq!(sandbox.id_of("subnet", "b"), subnet);
}

#[test]
fn a_released_etcd_volume_keeps_the_keys_that_read_it() {
    let sandbox = applied("minimal");
    sandbox.tag(
        &sandbox.id_of("volume", "a.etcd-main"),
        &[(CLUSTER_TAG, "shared")],
    );
    sandbox.line(DELETE).ok();
    assert_eq!(sandbox.resources("volume").len(), 1);
    assert_says(&sandbox.snapshot()["object"].to_string(), &["config/keys"]);
    assert_eq!(sandbox.resources("vpc").len(), 0);
}

#[test]
fn a_cluster_that_another_tool_made_is_refused() {
    let owned = |kind| json!([{"ResourceType": kind, "Tags": tag_list(&[(CLUSTER_TAG, "owned")])}]);
    let rivals: [&dyn Fn(&Sandbox) -> String; 4] = [
        &|sandbox| {
            text(
                &sandbox.aws(
                    "ec2",
                    "CreateVpc",
                    json!({"CidrBlock": "10.1.0.0/16", "TagSpecifications": owned("vpc")}),
                )["Vpc"]["VpcId"],
            )
        },
        &|sandbox| {
            let subnet = TheirNetwork::new(sandbox).private;
            sandbox.tag(&subnet, &[(CLUSTER_TAG, "owned")]);
            subnet
        },
        &|sandbox| {
            let subnet = TheirNetwork::new(sandbox).private;
            let image = sandbox.aws("ec2", "DescribeImages", json!({"Owners": ["099720109477"], "Filters": [{"Name": "architecture", "Values": ["x86_64"]}]}))["Images"][0]["ImageId"].take();
            sandbox.aws("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": "theirs", "LaunchTemplateData": {"ImageId": image, "InstanceType": "t3.medium"}}));
            let tags = json!([{"Key": CLUSTER_TAG, "Value": "owned", "PropagateAtLaunch": true}]);
            sandbox.aws("autoscaling", "CreateAutoScalingGroup", json!({"AutoScalingGroupName": "their-nodes", "MinSize": 0, "MaxSize": 0, "VPCZoneIdentifier": subnet, "LaunchTemplate": {"LaunchTemplateName": "theirs"}, "Tags": tags}));
            "their-nodes".to_owned()
        },
        &|sandbox| {
            sandbox.aws("s3", "PutObject", json!({"Bucket": "kedger-state", "Key": format!("{CLUSTER}/config"), "Body": "kind: Cluster"}));
            "a kops cluster".to_owned()
        },
    ];
    for rival in rivals {
        let sandbox = stored("minimal");
        let named = rival(&sandbox);
        for command in ["update cluster", APPLY, "delete cluster", DELETE] {
            sandbox.refuses(
                command,
                &[&named, "never touches a cluster that it did not make"],
            );
        }
    }
}

#[test]
fn a_second_store_with_the_same_name_does_not_own_the_first_ones_cluster() {
    let sandbox = applied("minimal");
    sandbox
        .line("create -f - --state other")
        .stdin(example("minimal"))
        .ok();
    for command in [APPLY, DELETE] {
        sandbox.refuses(
            &format!("{command} --state other"),
            &["another cluster named demo.example.com owns"],
        );
    }
    sandbox
        .line("delete cluster --unregister --yes --state other")
        .ok();
    sandbox.assert_settled();
}

#[test]
fn another_accounts_credentials_are_refused() {
    let (sandbox, other) = (Sandbox::with_local_state(), Sandbox::new());
    sandbox.load(&example("minimal"));
    sandbox.apply();
    for command in ["update cluster", APPLY, DELETE, "delete ig nodes --yes"] {
        other.refuses(
            &format!("{command} --state {}", sandbox.state_store),
            &[&format!("is in account {}", sandbox.account)],
        );
    }
    sandbox.assert_settled();
}

/// The plan does nothing but note them on etcd's volume, for a delete that has no spec.
#[track_caller]
fn assert_only_notes_as_borrowed(sandbox: &Sandbox, ids: &[&str]) {
    let plan = sandbox.plan();
    assert_eq!(changes(&plan), ["update etcd-volume a.etcd-main"]);
    assert_says(&plan["changes"].to_string(), ids);
}

#[test]
fn releasing_or_borrowing_what_is_ours_changes_none_of_it() {
    let sandbox = applied("minimal");
    sandbox.tag(
        &sandbox.id_of("security-group", "nodes"),
        &[(CLUSTER_TAG, "shared")],
    );
    sandbox.assert_settled();
    sandbox.change(
        "cluster",
        &[&format!("spec.networkID={}", sandbox.id_of("vpc", ""))],
    );
    sandbox.change(
        "ig control-plane",
        &[&format!(
            "spec.securityGroupOverride={}",
            sandbox.id_of("security-group", "masters")
        )],
    );
    assert_only_notes_as_borrowed(&sandbox, &[&sandbox.id_of("vpc", "")]);
}

#[test]
fn our_own_address_and_key_can_be_named_in_the_spec() {
    let sandbox = Sandbox::new();
    let key = example("dns-bastion")
        .rsplit("---\n")
        .next()
        .unwrap()
        .to_owned();
    sandbox.load(&format!("{}---\n{key}", scenarios::private_cluster()));
    sandbox.apply();
    let (address, key) = (
        sandbox.id_of("elastic-ip", "utility-a"),
        text(&sandbox.resources("key-pair")[0]["KeyName"]),
    );
    sandbox.change(
        "cluster",
        &[
            &format!("spec.subnets[0].egress={address}"),
            &format!("spec.sshKeyName={key}"),
        ],
    );
    assert_only_notes_as_borrowed(&sandbox, &[&address]);
    sandbox.line(DELETE).ok();
    assert_eq!(
        ["elastic-ip", "key-pair", "vpc"].map(|kind| sandbox.resources(kind).len()),
        [1, 1, 0]
    );
}

#[test]
fn a_released_group_keeps_what_it_boots_from_and_a_released_instance_is_not_terminated() {
    let sandbox = applied("minimal");
    let worker = text(&sandbox.instances_of("nodes")[0]["InstanceId"]);
    sandbox.tag(&worker, &[(CLUSTER_TAG, "shared")]);
    sandbox.refuses(
        "delete ig nodes --yes --cloudonly",
        &[&worker, "tagged shared and not detached"],
    );

    let release = |group: &str| {
        let tag = json!({"ResourceId": format!("{group}.{CLUSTER}"), "ResourceType": "auto-scaling-group", "Key": CLUSTER_TAG, "Value": "shared", "PropagateAtLaunch": true});
        sandbox.aws("autoscaling", "CreateOrUpdateTags", json!({"Tags": [tag]}));
    };
    release("nodes");
    sandbox.line("delete ig nodes --yes --cloudonly").ok();
    release("control-plane.masters");
    assert_says(
        &sandbox.line("delete cluster").ok().stdout,
        &["etcd-volume a.etcd-main"],
    );
    sandbox.line(DELETE).ok();
    assert_says(
        &sandbox.snapshot().to_string(),
        &["config/nodes/nodes/", "config/keys", "a.etcd-main"],
    );
    assert_eq!(sandbox.resources("instance").len(), 3);
}
