//! What a roll asks of EC2 and Auto Scaling. Nothing here acts on an instance that is not ours.

use std::collections::HashSet;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_sdk_ec2::types::{Filter, InstanceStateName, Tag};

use super::targets::ensure_ours;
use crate::aws::{self, During, Listing, Retry};
use crate::cluster::fleet::{Group, Instance};
use crate::cluster::instance::Membership;
use crate::cluster::names::DETACHED_TAG;
use crate::error::{Error, Result};
use crate::kube::{self, Kube, Node, node_path};
use crate::ops::Session;
use crate::wait::Wait;

/// Whether an error may only mean that the instance vanished, or changed state, since it was listed.
pub fn is_outdated(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(
            "ValidationError"
                | "InvalidInstanceID.NotFound"
                | "ScalingActivityInProgress"
                | "ResourceContention"
        )
    )
}

pub async fn tag(session: &Session, instance: &Instance, key: &str, value: &str) -> Result<()> {
    ensure_ours(session, instance)?;
    let request = session.aws.ec2().create_tags().resources(&instance.id);
    let request = request.tags(Tag::builder().key(key).value(value).build());
    request.send().await.during("ec2:CreateTags").map(drop)
}

pub async fn untag(session: &Session, instance: &Instance, keys: &[&str]) -> Result<()> {
    ensure_ours(session, instance)?;
    let tags = keys.iter().map(|key| Tag::builder().key(*key).build());
    let request = session.aws.ec2().delete_tags().resources(&instance.id);
    let request = request.set_tags(Some(tags.collect()));
    request.send().await.during("ec2:DeleteTags").map(drop)
}

/// The tag comes first, since it is how a later run finds the instance.
pub async fn detach(session: &Session, group: &Group, instance: &Instance) -> Result<()> {
    tag(session, instance, DETACHED_TAG, &group.auto_scaling_group).await?;
    let request = session.aws.autoscaling().detach_instances();
    request
        .auto_scaling_group_name(&group.auto_scaling_group)
        .instance_ids(&instance.id)
        .should_decrement_desired_capacity(false)
        .send()
        .await
        .during("autoscaling:DetachInstances")
        .map(drop)
}

/// Only the gate calls this. Protection from scale-in does not apply to either call.
pub(super) async fn terminate(session: &Session, instance: &Instance, shrink: bool) -> Result<()> {
    ensure_ours(session, instance)?;
    if instance.is(Membership::Member) {
        // The group launches the remembership at once, without waiting for a failed health check.
        terminate_member(session, instance, shrink).await?;
    } else {
        let request = session
            .aws
            .ec2()
            .terminate_instances()
            .instance_ids(&instance.id);
        request.send().await.during("ec2:TerminateInstances")?;
    }
    Ok(())
}

/// A repeat could lower the group's size twice, so after a lost reply we look before we try again.
async fn terminate_member(session: &Session, instance: &Instance, shrink: bool) -> Result<()> {
    let request = session
        .aws
        .autoscaling()
        .terminate_instance_in_auto_scaling_group()
        .instance_id(&instance.id)
        .should_decrement_desired_capacity(shrink);
    let action = "autoscaling:TerminateInstanceInAutoScalingGroup";
    if !shrink {
        return request.send().await.during(action).map(drop);
    }
    let mut waiting = Wait::backing_off();
    loop {
        let once =
            aws_sdk_autoscaling::config::Builder::default().retry_config(RetryConfig::disabled());
        let Err(error) = request
            .clone()
            .customize()
            .config_override(once)
            .send()
            .await
            .during(action)
        else {
            return Ok(());
        };
        let allowance = if aws::is_unanswered(&error) {
            tokio::time::sleep(aws::SETTLING_TIME).await;
            if is_leaving(session, instance).await? {
                return Ok(());
            }
            aws::PROPAGATION_TIME
        } else {
            Retry::Settled.allowance(&error, Duration::ZERO)
        };
        if !waiting.pause_within(allowance).await {
            return Err(error);
        }
    }
}

/// Whether a member has left its group, or is about to, without our doing.
pub async fn is_leaving(session: &Session, instance: &Instance) -> Result<bool> {
    let request = session.aws.autoscaling().describe_auto_scaling_instances();
    let reply = request.instance_ids(&instance.id).send().await;
    let reply = reply.during("autoscaling:DescribeAutoScalingInstances")?;
    let members = reply.auto_scaling_instances().iter();
    let mut states = members.filter_map(|member| member.lifecycle_state());
    Ok(states.all(|state| state.contains("Terminat")))
}

/// Deletes those of the Nodes whose instance EC2 says is gone, and returns the others.
pub async fn remove_dead_nodes<'a>(
    session: &Session,
    kube: &Kube,
    nodes: Vec<&'a Node>,
) -> Result<Vec<&'a Node>> {
    let mut remaining = Vec::new();
    let nodes: Vec<(&Node, &str)> = nodes
        .into_iter()
        .filter_map(|node| Some((node, kube::instance_id(node)?)))
        .collect();
    for batch in nodes.chunks(200) {
        let ids = batch.iter().map(|(_, id)| id.to_string()).collect();
        let filter = Filter::builder()
            .name("instance-id")
            .set_values(Some(ids))
            .build();
        let request = session.aws.ec2().describe_instances().filters(filter);
        let found = request.all().await?;
        let alive: HashSet<&str> = found
            .iter()
            .flat_map(|reservation| reservation.instances())
            .filter(|instance| {
                let state = instance.state().and_then(|state| state.name());
                !matches!(
                    state,
                    Some(InstanceStateName::ShuttingDown | InstanceStateName::Terminated)
                )
            })
            .filter_map(|instance| instance.instance_id())
            .collect();
        for (node, id) in batch {
            if alive.contains(id) {
                remaining.push(*node);
            } else {
                kube.delete(&node_path(node.name()), &node.metadata.uid)
                    .await?;
            }
        }
    }
    Ok(remaining)
}
