//! Controllers' actions against the policies in their makers' source, which `go` fetches.
//! Resources and conditions differ on purpose, and are only recorded in a snapshot.

use std::collections::BTreeSet;
use std::process::Command;

use super::*;

/// The actions that the quoted strings of a policy name.
fn actions(policy: &str) -> BTreeSet<String> {
    let is_action = |text: &&str| {
        let (service, name) = text.split_once(':').unwrap_or_default();
        let is_service = service
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_service && name.starts_with(char::is_uppercase)
    };
    // What a colon follows is a condition's key.
    let texts = Vec::from_iter(policy.split('"'));
    let values = texts.windows(2).filter(|it| !it[1].trim().starts_with(':'));
    values
        .map(|it| it[0])
        .filter(is_action)
        .map(str::to_owned)
        .collect()
}

/// The actions that only upstream allows, and those that only we do. `pinned` is in the add-on's source.
fn differences(addon: &Addon, pinned: &str, module: &str, file: &str) -> [String; 2] {
    let bundle = crate::node::addons::bundle::render(std::slice::from_ref(addon)).unwrap();
    assert!(bundle.contains(pinned), "compare with the new version");
    let mut go = Command::new("go");
    go.args(["-C", "/", "mod", "download", "-json", module]);
    let output = go.output().expect("`go` fetches the policies");
    let fetched: Value = serde_json::from_slice(&output.stdout).unwrap();
    let directory = fetched["Dir"].as_str().expect(module);
    let text = std::fs::read_to_string(format!("{directory}/{file}")).unwrap();
    // The cloud controller's page goes on to a policy for workers.
    let theirs = actions(text.split("**Node Policy**").next().unwrap());
    let statements = addon.grants[0].statements.iter();
    let ours = actions(&String::from_iter(statements.map(|it| it.0.to_string())));
    [&theirs - &ours, &ours - &theirs].map(|only| Vec::from_iter(only).join(" "))
}

#[test]
fn the_load_balancer_controller_has_upstreams_actions() {
    let all =
        json!({"enabled": true, "enableWAF": true, "enableWAFv2": true, "enableShield": true});
    let cluster = json!({"awsLoadBalancerController": all});
    let addon = addon(cluster, "aws-load-balancer-controller");
    let module = "sigs.k8s.io/aws-load-balancer-controller/v3@v3.5.0";
    let file = "docs/install/iam_policy.json";
    let found = differences(&addon, "version 3.5.0\n", module, file);
    assert_eq!(found, ["", ""]);
}

#[test]
fn the_ebs_driver_has_upstreams_actions_and_the_use_of_keys() {
    let addon = addon(controllers(), "aws-ebs-csi-driver");
    let module = "github.com/kubernetes-sigs/aws-ebs-csi-driver@v1.63.1";
    let file = "docs/AmazonEBSCSIDriverPolicyV2.json";
    let keys = "kms:CreateGrant kms:Decrypt kms:DescribeKey kms:GenerateDataKeyWithoutPlaintext kms:ReEncrypt*";
    assert_eq!(
        differences(&addon, "version 2.63.1\n", module, file),
        ["", keys]
    );
}

#[test]
fn the_cloud_controller_has_the_actions_of_upstreams_that_it_calls() {
    let cluster = json!({"networking": {"kubenet": {}}});
    let addon = addon(cluster, "aws-cloud-controller-manager");
    let module = "k8s.io/cloud-provider-aws@v1.37.1";
    // SetSecurityGroups is for `NLBSecurityGroupMode = Managed`, which no field sets.
    let unused = "autoscaling:DescribeAutoScalingGroups autoscaling:DescribeLaunchConfigurations \
        autoscaling:DescribeTags ec2:AttachVolume ec2:CreateVolume ec2:DeleteVolume ec2:DescribeVolumes \
        ec2:DetachVolume ec2:ModifyVolume elasticloadbalancing:SetSecurityGroups kms:DescribeKey";
    // It calls the last two itself, and load balancing calls the others with its rights.
    let unlisted = "ec2:DescribeAccountAttributes ec2:DescribeInternetGateways ec2:GetSecurityGroupsForVpc \
        elasticloadbalancing:DescribeTargetGroupAttributes elasticloadbalancing:ModifyTargetGroupAttributes";
    let found = differences(&addon, "manager:v1.37.1\n", module, "docs/prerequisites.md");
    assert_eq!(found, [unused, unlisted]);
}
