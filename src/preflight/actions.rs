//! The IAM actions that a plan is sure to need. Objects are left out, since their bucket's policy has a say.

use std::collections::BTreeMap;

use super::Preflight;
use crate::plan::{Action, Change};
use crate::resources::{Key, Kind};

/// To create one, and to delete one.
#[rustfmt::skip]
fn of_kind(kind: Kind) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        Kind::Vpc => (&["ec2:CreateVpc", "ec2:CreateTags", "ec2:ModifyVpcAttribute"], &["ec2:DeleteVpc"]),
        Kind::VpcCidr => (&["ec2:AssociateVpcCidrBlock"], &[]),
        Kind::InternetGateway => (&["ec2:CreateInternetGateway", "ec2:AttachInternetGateway"], &["ec2:DeleteInternetGateway"]),
        Kind::RouteTable => (&["ec2:CreateRouteTable"], &["ec2:DeleteRouteTable"]),
        Kind::Subnet => (&["ec2:CreateSubnet", "ec2:CreateTags", "ec2:ModifySubnetAttribute"], &["ec2:DeleteSubnet"]),
        Kind::SubnetTags => (&["ec2:CreateTags"], &[]),
        Kind::Address => (&["ec2:AllocateAddress"], &["ec2:ReleaseAddress"]),
        Kind::NatGateway => (&["ec2:CreateNatGateway"], &["ec2:DeleteNatGateway"]),
        Kind::S3Endpoint => (&["ec2:CreateVpcEndpoint"], &["ec2:DeleteVpcEndpoints"]),
        Kind::SecurityGroup => (&["ec2:CreateSecurityGroup", "ec2:CreateTags"], &["ec2:DeleteSecurityGroup"]),
        Kind::Role => (&["iam:CreateRole", "iam:TagRole"], &["iam:DeleteRole"]),
        Kind::InstanceProfile => (&["iam:CreateInstanceProfile", "iam:AddRoleToInstanceProfile", "iam:PassRole"], &["iam:DeleteInstanceProfile"]),
        Kind::OidcProvider => (&["iam:CreateOpenIDConnectProvider"], &["iam:DeleteOpenIDConnectProvider"]),
        Kind::KeyPair => (&["ec2:ImportKeyPair"], &["ec2:DeleteKeyPair"]),
        Kind::TargetGroup => (&["elasticloadbalancing:CreateTargetGroup", "elasticloadbalancing:AddTags", "elasticloadbalancing:ModifyTargetGroupAttributes"], &["elasticloadbalancing:DeleteTargetGroup"]),
        Kind::LoadBalancer => (&["elasticloadbalancing:CreateLoadBalancer", "elasticloadbalancing:CreateListener", "elasticloadbalancing:ModifyLoadBalancerAttributes"], &["elasticloadbalancing:DeleteLoadBalancer"]),
        Kind::DnsRecord => (&["route53:ChangeResourceRecordSets"], &["route53:ChangeResourceRecordSets"]),
        Kind::ZoneLink => (&["route53:AssociateVPCWithHostedZone"], &[]),
        Kind::Queue => (&["sqs:CreateQueue"], &[]),
        Kind::EventRule => (&["events:PutRule", "events:PutTargets"], &["events:DeleteRule"]),
        Kind::NodeBucket => (&["s3:CreateBucket"], &[]),
        Kind::Volume => (&["ec2:CreateVolume"], &[]),
        Kind::LaunchTemplate => (&["ec2:CreateLaunchTemplate", "ec2:CreateTags"], &["ec2:DeleteLaunchTemplate"]),
        Kind::AutoScalingGroup => (&["autoscaling:CreateAutoScalingGroup", "ec2:RunInstances"], &["autoscaling:DeleteAutoScalingGroup"]),
        Kind::LifecycleHook => (&["autoscaling:PutLifecycleHook"], &[]),
        Kind::WarmPool => (&["autoscaling:PutWarmPool"], &[]),
        _ => (&[], &[]),
    }
}

/// To give one field its value.
fn of_fields(change: &Change) -> impl Iterator<Item = &'static str> {
    let (kind, is_new) = (change.key().kind, change.action() == Action::Create);
    let set = change.diff.0.iter().filter(|field| field.new.is_some());
    set.filter_map(move |field| {
        let is_inbound = field
            .key
            .as_ref()
            .is_some_and(|rule| rule.contains(" from "));
        Some(match (kind, field.field.as_str()) {
            (Kind::RouteTable, "route") if field.old.is_none() => "ec2:CreateRoute",
            (Kind::Subnet, "routeTable") if is_new => "ec2:AssociateRouteTable",
            (Kind::Rules, "allow") if is_inbound => "ec2:AuthorizeSecurityGroupIngress",
            (Kind::Role, "policy" | "additionalPolicy") => "iam:PutRolePolicy",
            (Kind::Role, "attachedPolicy") => "iam:AttachRolePolicy",
            (Kind::AutoScalingGroup, "suspendedProcess") => "autoscaling:SuspendProcesses",
            (_, "tag") => return None,
            _ if is_new => return None,
            (Kind::Role, "permissionsBoundary") => "iam:PutRolePermissionsBoundary",
            (Kind::Volume, "size") => "ec2:ModifyVolume",
            (Kind::LoadBalancer, "subnets") => "elasticloadbalancing:SetSubnets",
            (Kind::LaunchTemplate, _) => "ec2:CreateLaunchTemplateVersion",
            (Kind::AutoScalingGroup, "minSize" | "maxSize" | "subnets") => {
                "autoscaling:UpdateAutoScalingGroup"
            }
            _ => return None,
        })
    })
}

/// One of the resources on which IAM checks the action, with `*` for an id that AWS has yet to choose.
fn resource(preflight: &Preflight, change: &Change, action: &str) -> String {
    let (identity, Key { kind, name }) = (preflight.identity, change.key());
    let id = change.found().and_then(|found| found.id.rsplit(' ').next());
    let ec2 = |kind: &str| identity.arn("ec2", &format!("{kind}/{}", id.unwrap_or("*")));
    let iam = |kind: &str| identity.iam_arn(&format!("{kind}/kedger/{}/{name}", identity.id));
    let elb = |kind: &str| identity.arn("elasticloadbalancing", &format!("{kind}/{name}/*"));
    let global = |rest: String| format!("arn:{}:{rest}", identity.partition().name);
    match kind {
        _ if action == "iam:PassRole" => iam("role"),
        _ if action == "ec2:RunInstances" => ec2("instance"),
        _ if id.is_some_and(|id| id.starts_with("arn:")) => id.unwrap_or_default().to_owned(),
        _ if action == "ec2:AssociateRouteTable" => ec2("route-table"),
        Kind::Vpc | Kind::VpcCidr => {
            identity.arn("ec2", &format!("vpc/{}", preflight.vpc().unwrap_or("*")))
        }
        Kind::InternetGateway => ec2("internet-gateway"),
        Kind::RouteTable => ec2("route-table"),
        Kind::Subnet => ec2("subnet"),
        Kind::SubnetTags => identity.arn("ec2", &format!("subnet/{name}")),
        Kind::Address => ec2("elastic-ip"),
        Kind::NatGateway => ec2("natgateway"),
        Kind::S3Endpoint => ec2("vpc-endpoint"),
        Kind::SecurityGroup | Kind::Rules => ec2("security-group"),
        Kind::KeyPair => identity.arn("ec2", &format!("key-pair/{name}")),
        Kind::Volume => ec2("volume"),
        Kind::LaunchTemplate => ec2("launch-template"),
        Kind::Role => iam("role"),
        Kind::InstanceProfile => iam("instance-profile"),
        Kind::TargetGroup => elb("targetgroup"),
        Kind::LoadBalancer => elb("loadbalancer/net"),
        Kind::DnsRecord | Kind::ZoneLink => global(format!(
            "route53:::hostedzone/{}",
            name.rsplit(' ').next().unwrap_or(name)
        )),
        Kind::Queue => identity.arn("sqs", name),
        Kind::EventRule => identity.arn("events", &format!("rule/{name}")),
        Kind::NodeBucket => global(format!("s3:::{name}")),
        Kind::AutoScalingGroup | Kind::LifecycleHook | Kind::WarmPool => {
            let group = name.split('/').next().unwrap_or(name);
            identity.arn(
                "autoscaling",
                &format!("autoScalingGroup:*:autoScalingGroupName/{group}"),
            )
        }
        _ => name.clone(),
    }
}

/// The ARN of a group that exists has an id in it, which a policy can name and plans do not know.
pub(super) fn is_resource_known(action: &str) -> bool {
    !action.starts_with("autoscaling:") || action == "autoscaling:CreateAutoScalingGroup"
}

/// Each action, with the first resource that needs it.
pub(super) fn needed(preflight: &Preflight) -> BTreeMap<&'static str, String> {
    let mut needed = BTreeMap::new();
    for change in &preflight.plan.changes {
        let (to_create, to_delete) = of_kind(change.key().kind);
        let whole = match change.action() {
            Action::Create => to_create,
            Action::Update => &[],
            Action::Delete => to_delete,
        };
        for action in whole.iter().copied().chain(of_fields(change)) {
            needed
                .entry(action)
                .or_insert_with(|| resource(preflight, change, action));
        }
    }
    needed
}
