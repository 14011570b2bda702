//! The Amazon VPC CNI.

use serde_json::json;

use super::Grant;
use super::addon::{Addon, Chart};
use super::context::Context;
use super::grants::allow;
use crate::policy::Statement;

pub const NAME: &str = "aws-vpc-cni";
const CHART: Chart = Chart {
    repository: "https://aws.github.io/eks-charts",
    name: "aws-vpc-cni",
    version: "1.22.4",
    sha256: Some("38128ca8fe6e32aeea82dbd147050a3eee792fb42f37dd8e528e1867089c173c"),
};
const REGISTRY: &str = "602401143452.dkr.ecr.us-west-2.amazonaws.com";

pub fn addon(cx: &Context) -> Option<Addon> {
    let settings = cx.cluster.networking.amazonvpc.as_ref()?;
    let mut env = json!({
        "CLUSTER_NAME": cx.identity.name,
        "ADDITIONAL_ENI_TAGS": json!(cx.all_tags()).to_string(),
    });
    for setting in &settings.env {
        env[&setting.name] = setting.value.as_str().into();
    }
    let mut release = cx.release(CHART, json!({"env": env}));
    release.upgrades_definitions = true;
    for (image, chosen) in [
        ("amazon-k8s-cni", &settings.image_name),
        ("amazon-k8s-cni-init", &settings.init_image_name),
        (
            "amazon/aws-network-policy-agent",
            &settings.network_policy_agent_image,
        ),
    ] {
        cx.swap_image(
            &mut release,
            &format!("{REGISTRY}/{image}"),
            chosen.as_deref(),
        );
    }
    let mut statements = interface_permissions(cx);
    statements.push(allow("ec2", "DetachNetworkInterface"));
    // Amazon's registry is in the main partition, and IAM refuses ARNs of another.
    if cx.identity.partition().name == "aws" {
        statements.extend([
            allow("ecr", "GetAuthorizationToken"),
            allow("ecr", "BatchGetImage GetDownloadUrlForLayer")
                .on(["arn:aws:ecr:*:602401143452:repository/*"]),
        ]);
    }
    Some(Addon {
        grants: Grant::for_every_node(&statements),
        ..Addon::of_release(NAME, release)
    })
}

/// What a plugin needs to give pods addresses on network interfaces.
pub fn interface_permissions(cx: &Context) -> Vec<Statement> {
    vec![
        allow(
            "ec2",
            "AssignPrivateIpAddresses AttachNetworkInterface CreateNetworkInterface DeleteNetworkInterface
             DescribeInstanceTypes DescribeInstances DescribeNetworkInterfaces DescribeSecurityGroups
             DescribeSubnets DescribeTags ModifyNetworkInterfaceAttribute UnassignPrivateIpAddresses",
        ),
        allow("ec2", "CreateTags").on([cx.ec2_arn("network-interface/*")]),
    ]
}
