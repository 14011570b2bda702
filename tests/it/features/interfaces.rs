//! What a pod network's calls may reach with a worker's role.

use std::process::Command;

use super::*;

/// Whether IAM lets the instance make this call to EC2, whatever else becomes of it.
fn may(cluster: &Cluster, instance: &str, action: &str, parameters: &str) -> bool {
    let sandbox = &cluster.sandbox;
    let keys = sandbox.control(
        reqwest::Method::POST,
        "credentials",
        &json!({"instance": instance, "region": REGION}),
    );
    let [id, secret, token] = ["AccessKeyId", "SecretAccessKey", "Token"].map(|it| text(&keys[it]));
    sandbox.clear_log();
    let reply = Command::new("curl")
        .args([
            "-q",
            "-sS",
            "--noproxy",
            "*",
            "--aws-sigv4",
            &format!("aws:amz:{REGION}:ec2"),
        ])
        .args(["--user", &format!("{id}:{secret}")])
        .args(["-H", &format!("x-amz-security-token: {token}")])
        .args([
            "-d",
            &format!("Action={action}&Version=2016-11-15&{parameters}"),
        ])
        .arg(sandbox.url())
        .output()
        .unwrap();
    assert!(reply.status.success());
    // Unchecked, since this call is not for the operator's policy to allow.
    sandbox.control(reqwest::Method::DELETE, "log", &json!({}));
    let reply = String::from_utf8(reply.stdout).unwrap();
    assert_lacks(&reply, &["SignatureDoesNotMatch", "AuthFailure"]);
    !reply.contains("UnauthorizedOperation")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A cluster in a borrowed subnet that it may not tag, beside someone else's things.
struct Neighbours {
    cluster: Cluster,
    worker: Value,
    their_subnet: String,
    their_group: String,
    their_interface: String,
}

impl Neighbours {
    fn with(networking: Value) -> Self {
        let mut cluster = Cluster::new();
        let vpc = cluster.borrow_network();
        let ec2 = |action, params| cluster.sandbox.aws("ec2", action, params);
        let [extra, their_group] = ["extra", "theirs"].map(|name| {
            let group = json!({"GroupName": name, "Description": name, "VpcId": vpc});
            text(&ec2("CreateSecurityGroup", group)["GroupId"])
        });
        let subnet =
            json!({"VpcId": vpc, "CidrBlock": "172.20.16.0/20", "AvailabilityZone": "eu-west-1a"});
        let their_subnet = text(&ec2("CreateSubnet", subnet)["Subnet"]["SubnetId"]);
        let interface = json!({"SubnetId": cluster.spec["subnets"][0]["id"]});
        let interface = ec2("CreateNetworkInterface", interface);
        set(
            &mut cluster.spec,
            json!({"networking": networking, "DisableSubnetTags": true}),
        );
        cluster.nodes["additionalSecurityGroups"] = json!([extra]);
        cluster.apply();
        let mut instances = cluster.sandbox.resources("instance").into_iter();
        let worker =
            instances.find(|it| text(&it["IamInstanceProfile"]["Arn"]).contains("/nodes."));
        Self {
            cluster,
            worker: worker.unwrap(),
            their_subnet,
            their_group,
            their_interface: text(&interface["NetworkInterface"]["NetworkInterfaceId"]),
        }
    }

    fn may(&self, action: &str, parameters: &str) -> bool {
        may(
            &self.cluster,
            &text(&self.worker["InstanceId"]),
            action,
            parameters,
        )
    }

    #[track_caller]
    fn assert_confined(&self, action: &str, parameters: &str) {
        let ours = text(&self.worker["NetworkInterfaces"][0]["NetworkInterfaceId"]);
        let on = |interface| self.may(action, &parameters.replace("ENI", interface));
        assert_eq!(
            (on(&ours), on(&self.their_interface)),
            (true, false),
            "{action}"
        );
    }
}

#[test]
fn calico_changes_only_the_clusters_interfaces() {
    Neighbours::with(json!({"calico": {"crossSubnet": true}})).assert_confined(
        "ModifyNetworkInterfaceAttribute",
        "NetworkInterfaceId=ENI&SourceDestCheck.Value=false",
    );
}

#[test]
fn the_vpc_cni_uses_only_the_clusters_interfaces_subnets_and_groups() {
    let it = Neighbours::with(json!({"amazonvpc": {}}));
    let [worker, subnet] = ["InstanceId", "SubnetId"].map(|field| text(&it.worker[field]));
    let groups = it.worker["SecurityGroups"]
        .as_array()
        .unwrap()
        .iter()
        .zip(1..);
    let groups: String = groups
        .map(|(group, index)| format!("&SecurityGroupId.{index}={}", text(&group["GroupId"])))
        .collect();
    let tag = format!("Tag.1.Key=kubernetes.io/cluster/{CLUSTER}&Tag.1.Value=owned");
    it.assert_confined("CreateTags", &format!("ResourceId.1=ENI&{tag}"));
    for (action, more) in [
        (
            "AssignPrivateIpAddresses",
            "&SecondaryPrivateIpAddressCount=1",
        ),
        ("UnassignPrivateIpAddresses", ""),
        ("ModifyNetworkInterfaceAttribute", &groups),
        (
            "AttachNetworkInterface",
            &format!("&InstanceId={worker}&DeviceIndex=1"),
        ),
        ("DeleteNetworkInterface", ""),
    ] {
        it.assert_confined(action, &format!("NetworkInterfaceId=ENI{more}"));
    }

    let tagged = format!(
        "&TagSpecification.1.ResourceType=network-interface&{}",
        tag.replace("Tag.", "TagSpecification.1.Tag.")
    );
    let their_group = format!("&SecurityGroupId.1={}", it.their_group);
    let create = |subnet: &str, groups: &str, tags: &str| {
        it.may(
            "CreateNetworkInterface",
            &format!("SubnetId={subnet}{groups}{tags}"),
        )
    };
    assert!(create(&subnet, &groups, &tagged));
    assert!(!create(&subnet, &groups, ""));
    assert!(!create(&subnet, &their_group, &tagged));
    assert!(!create(&it.their_subnet, &groups, &tagged));
}
