//! `delete cluster`: what Kubernetes made, data, and strangers in the way.

use super::*;

/// What the cloud controller makes for a Service. Returns its security group.
fn service_balancer(sandbox: &Sandbox, name: &str, cluster: &str) -> String {
    let tags = tag_list(&[(&format!("kubernetes.io/cluster/{cluster}"), "owned")]);
    let (vpc, subnet, nodes) = (
        sandbox.id_of("vpc", ""),
        sandbox.id_of("subnet", "a"),
        sandbox.id_of("security-group", "nodes"),
    );
    let group = json!({"GroupName": format!("k8s-elb-{name}"), "Description": "Service", "VpcId": vpc, "TagSpecifications": [{"ResourceType": "security-group", "Tags": tags}]});
    let group = text(&sandbox.aws("ec2", "CreateSecurityGroup", group)["GroupId"]);
    sandbox.aws("ec2", "AuthorizeSecurityGroupIngress", json!({"GroupId": nodes, "IpPermissions": [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}]}));
    let listeners = json!([{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}]);
    sandbox.aws("elb", "CreateLoadBalancer", json!({"LoadBalancerName": name, "Listeners": listeners, "Subnets": [subnet], "SecurityGroups": [group], "Tags": tags}));
    group
}

fn data_volume(sandbox: &Sandbox, tag: &str, value: &str) -> String {
    let tags = tag_list(&[
        (tag, value),
        ("kubernetes.io/created-for/pvc/namespace", "shop"),
        ("kubernetes.io/created-for/pvc/name", "orders"),
    ]);
    text(&sandbox.aws("ec2", "CreateVolume", json!({"AvailabilityZone": "eu-west-1a", "Size": 5, "TagSpecifications": [{"ResourceType": "volume", "Tags": tags}]}))["VolumeId"])
}

#[test]
fn what_kubernetes_made_survives_an_update_and_goes_with_the_cluster() {
    let sandbox = stored("minimal");
    sandbox.change("cluster", &["spec.networking.kubenet={}"]);
    sandbox.apply();
    let (vpc, subnet) = (sandbox.id_of("vpc", ""), sandbox.id_of("subnet", "a"));
    service_balancer(&sandbox, "aservice", CLUSTER);
    let tags = tag_list(&[("elbv2.k8s.aws/cluster", CLUSTER)]);
    let targets = sandbox.aws(
        "elbv2",
        "CreateTargetGroup",
        json!({"Name": "k8s-shop", "Protocol": "TCP", "Port": 80, "VpcId": vpc, "Tags": tags}),
    )["TargetGroups"][0]["TargetGroupArn"]
        .take();
    let balancer = sandbox.aws(
        "elbv2",
        "CreateLoadBalancer",
        json!({"Name": "k8s-shop", "Type": "network", "Subnets": [subnet], "Tags": tags}),
    )["LoadBalancers"][0]["LoadBalancerArn"]
        .take();
    sandbox.aws("elbv2", "CreateListener", json!({"LoadBalancerArn": balancer, "Protocol": "TCP", "Port": 80, "DefaultActions": [{"Type": "forward", "TargetGroupArn": targets}]}));
    let of_pods = json!([{"ResourceType": "network-interface", "Tags": tag_list(&[("cluster.k8s.amazonaws.com/name", CLUSTER)])}]);
    sandbox.aws("ec2", "CreateNetworkInterface", json!({"SubnetId": subnet, "Groups": [sandbox.id_of("security-group", "nodes")], "TagSpecifications": of_pods}));
    let worker = sandbox.instances_of("nodes")[0]["InstanceId"].take();
    sandbox.aws("ec2", "CreateRoute", json!({"RouteTableId": sandbox.id_of("route-table", ""), "DestinationCidrBlock": "100.96.1.0/24", "InstanceId": worker}));
    sandbox.aws("autoscaling", "DetachInstances", json!({"AutoScalingGroupName": format!("nodes.{CLUSTER}"), "InstanceIds": [worker], "ShouldDecrementDesiredCapacity": false}));

    sandbox.assert_settled();
    let preview = sandbox.line("delete cluster").ok().stdout;
    assert_says(
        &preview,
        &[
            "- service-load-balancer aservice",
            "- service-load-balancer k8s-shop",
            "- pod-interface",
            "- pod-route 100.96.1.0/24",
            &text(&worker),
            "listed again",
        ],
    );
    sandbox.delete_all();
}

#[test]
fn a_load_balancer_made_while_the_instances_go_is_swept_too() {
    let sandbox = applied("minimal");
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DeleteAutoScalingGroup"}]}));
    let mut delete = sandbox.line(DELETE).spawn();
    assert!(sandbox.hangs(&mut delete));
    service_balancer(&sandbox, "alate", CLUSTER);
    sandbox.faults(json!({}));
    let output = delete.wait();
    assert_eq!(output.code, Some(0), "{output}");
    assert_says(&output.stderr, &["deleted service-load-balancer alate"]);
    assert_eq!(sandbox.resources("vpc").len(), 0);
}

#[test]
fn persistent_volumes_stay_unless_their_deletion_is_asked_for() {
    for flag in ["", "--delete-volumes"] {
        let sandbox = applied("minimal");
        let others = [
            data_volume(&sandbox, CLUSTER_TAG, "shared"),
            data_volume(&sandbox, &format!("{CLUSTER_TAG}.au"), "owned"),
        ];
        let ours = data_volume(&sandbox, CLUSTER_TAG, "owned");
        let output = sandbox.line(&format!("{DELETE} {flag}")).ok().stdout;
        let (infrastructure, rest) = output.split_once("Delete data").unwrap();
        assert!(!infrastructure.contains("volume"), "{output}");
        assert_says(
            rest,
            &[
                &ours,
                "shop/orders",
                "- etcd-volume a.etcd-main",
                "- node-files",
            ],
        );
        let left: BTreeSet<String> = sandbox
            .resources("volume")
            .iter()
            .map(|volume| text(&volume["VolumeId"]))
            .collect();
        assert_eq!(
            left,
            others
                .into_iter()
                .chain(flag.is_empty().then_some(ours))
                .collect()
        );
    }
}

#[test]
fn strangers_in_the_way_are_named_and_left_working_and_a_rerun_finishes() {
    let sandbox = applied("hostnames");
    let ec2 = |action, params| sandbox.aws("ec2", action, params);
    let (vpc, subnet) = (sandbox.id_of("vpc", ""), sandbox.id_of("subnet", "b"));
    service_balancer(&sandbox, "aservice", CLUSTER);
    let interface = text(
        &ec2(
            "CreateNetworkInterface",
            json!({"SubnetId": subnet, "Description": "their database"}),
        )["NetworkInterface"]["NetworkInterfaceId"],
    );
    let peer = text(&ec2("CreateVpc", json!({"CidrBlock": "10.9.0.0/16"}))["Vpc"]["VpcId"]);
    let peering = text(
        &ec2(
            "CreateVpcPeeringConnection",
            json!({"VpcId": peer, "PeerVpcId": vpc}),
        )["VpcPeeringConnection"]["VpcPeeringConnectionId"],
    );
    ec2(
        "AcceptVpcPeeringConnection",
        json!({"VpcPeeringConnectionId": peering}),
    );

    assert_says(
        &sandbox.line("delete cluster").ok().stdout,
        &["Cannot delete:", &interface, "their database", &peering],
    );
    assert_says(
        &sandbox.line(DELETE).fails().stderr,
        &[&interface, &peering, &subnet],
    );
    for kind in [
        "instance",
        "classic-load-balancer",
        "load-balancer",
        "role",
        "volume",
    ] {
        assert_eq!(sandbox.resources(kind).len(), 0, "{kind}");
    }
    assert_eq!(sandbox.resources("subnet").len(), 1);
    assert_says(
        &sandbox.ours("route-table", "").1.to_string(),
        &[&subnet, &sandbox.id_of("internet-gateway", "")],
    );

    ec2(
        "DeleteNetworkInterface",
        json!({"NetworkInterfaceId": interface}),
    );
    ec2(
        "DeleteVpcPeeringConnection",
        json!({"VpcPeeringConnectionId": peering}),
    );
    ec2("DeleteVpc", json!({"VpcId": peer}));
    sandbox.delete_all();
}

#[test]
fn a_neighbours_load_balancer_in_our_vpc_is_not_swept() {
    let sandbox = applied("minimal");
    let group = service_balancer(&sandbox, "atheirs", &format!("{CLUSTER}.au"));
    assert_says(
        &sandbox.line(DELETE).fails().stderr,
        &["load balancer atheirs", &group],
    );
    assert_eq!(sandbox.resources("classic-load-balancer").len(), 1);
}

#[test]
fn a_protected_cluster_is_not_deleted() {
    let sandbox = stored("minimal");
    sandbox.change("cluster", &["spec.deletionProtection=true"]);
    sandbox.apply();
    for command in [
        "delete cluster",
        DELETE,
        "delete cluster --unregister --yes",
    ] {
        sandbox.refuses(command, &["has deletionProtection"]);
    }
    sandbox.change("cluster", &["spec.deletionProtection=false"]);
    sandbox.delete_all();
}

#[test]
fn a_cluster_that_was_never_applied_sweeps_nothing() {
    let sandbox = stored("minimal");
    let volume = data_volume(&sandbox, CLUSTER_TAG, "owned");
    sandbox.line("delete cluster --yes --delete-volumes").ok();
    assert_eq!(sandbox.resources("volume")[0]["VolumeId"], volume);
    assert_eq!(sandbox.resources("object").len(), 0);
}

#[test]
fn the_state_is_removed_last() {
    let sandbox = applied("minimal");
    sandbox.faults(json!({"rules": [{"effect": "error", "action": "DeleteVpc", "code": "UnauthorizedOperation"}]}));
    assert_says(
        &sandbox.line(DELETE).fails().stderr,
        &[
            "cannot delete vpc demo.example.com: ec2:DeleteVpc: UnauthorizedOperation",
            "Not done (1):",
        ],
    );
    sandbox.faults(json!({}));
    sandbox.delete_all();
}

#[test]
fn a_strangers_subnet_keeps_its_way_out_through_the_main_route_table() {
    let sandbox = applied("minimal");
    let (vpc, gateway) = (
        sandbox.id_of("vpc", ""),
        sandbox.id_of("internet-gateway", ""),
    );
    let main = sandbox
        .resources("route-table")
        .into_iter()
        .find(|table| table["Associations"][0]["Main"] == true)
        .unwrap();
    sandbox.aws("ec2", "CreateRoute", json!({"RouteTableId": main["RouteTableId"], "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway}));
    sandbox.aws(
        "ec2",
        "CreateSubnet",
        json!({"VpcId": vpc, "CidrBlock": "172.20.200.0/24"}),
    );
    assert_says(&sandbox.line(DELETE).fails().stderr, &[&gateway]);
    assert_eq!(
        sandbox.ours("internet-gateway", "").1["Attachments"][0]["VpcId"],
        vpc
    );
}

#[test]
fn a_cluster_can_be_deleted_after_its_node_store_is_gone() {
    let sandbox = stored("minimal");
    sandbox.aws(
        "s3",
        "CreateBucket",
        json!({"Bucket": "gone", "CreateBucketConfiguration": {"LocationConstraint": "eu-west-1"}}),
    );
    sandbox.change("cluster", &["spec.configBase=s3://gone/x"]);
    sandbox.apply();
    for key in sandbox.snapshot()["object"]
        .as_object()
        .unwrap()
        .keys()
        .filter_map(|key| key.strip_prefix("gone/"))
    {
        sandbox.aws("s3", "DeleteObject", json!({"Bucket": "gone", "Key": key}));
    }
    sandbox.aws("s3", "DeleteBucket", json!({"Bucket": "gone"}));
    sandbox.delete_all();
}
