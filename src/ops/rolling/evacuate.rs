//! Takes one machine out of service: cordon, out of its load balancers, evict.

use std::time::Duration;

use aws_sdk_elasticloadbalancing as classic;
use aws_sdk_elasticloadbalancingv2 as elb;
use elb::types::{TargetDescription, TargetHealthStateEnum};
use tokio::time::{Instant, sleep};

use super::Options;
use crate::aws::During;
use crate::cluster::Role;
use crate::cluster::fleet::{Group, Instance};
use crate::error::{Error, Result};
use crate::kube::{Kube, Node, drain, is_transient, marks};
use crate::ops::Session;
use crate::ui;

const PAUSE: Duration = Duration::from_secs(2);

/// Owns all that it needs, so that it can run beside the roll's loop.
pub struct Evacuation {
    kube: Kube,
    node: Node,
    balancers: Balancers,
}

impl Evacuation {
    pub fn new(
        session: &Session,
        kube: &Kube,
        group: &Group,
        instance: &Instance,
        node: &Node,
    ) -> Self {
        Self {
            kube: kube.clone(),
            node: node.clone(),
            balancers: Balancers::of(session, group, instance),
        }
    }

    pub async fn run(self, options: &Options) -> Result<()> {
        match self.drain(options.drain_timeout).await? {
            Err(error) if !options.fail_on_drain_error => ui::warn(error),
            outcome => outcome?,
        }
        sleep(options.post_drain_delay).await;
        Ok(())
    }

    /// An error means that the node could not be set aside; the inner one, that it did not drain.
    async fn drain(self, timeout: Duration) -> Result<Result<()>> {
        let name = self.node.name();
        let started = Instant::now();
        while let Err(error) = marks::cordon(&self.kube, &self.node).await {
            if !is_transient(&error) || started.elapsed() >= timeout {
                return Err(error.prefixed(format_args!("cordoning {name}")));
            }
            sleep(PAUSE).await;
        }
        self.balancers.leave().await?;
        let mut announced = false;
        while self.balancers.has_connections().await? {
            if started.elapsed() >= timeout {
                let error = Error::new(format!("{name} is still draining from its load balancers"));
                return Ok(Err(error.hint(
                    "make --drain-timeout longer than their deregistration delay",
                )));
            }
            if !std::mem::replace(&mut announced, true) {
                ui::status(format_args!(
                    "{name}: waiting for its load balancers to drain"
                ));
            }
            sleep(PAUSE).await;
        }
        Ok(drain::evict_all(&self.kube, &self.node, timeout).await)
    }
}

/// An instance's place in the load balancers that its group names.
pub struct Balancers {
    elb: elb::Client,
    classic: classic::Client,
    instance: String,
    target_groups: Vec<String>,
    classic_names: Vec<String>,
}

impl Balancers {
    pub fn of(session: &Session, group: &Group, instance: &Instance) -> Self {
        // A control-plane member serves its own drain; Auto Scaling deregisters it as it terminates.
        let of_workers = |names: &Vec<String>| match group.role {
            Role::Node => names.clone(),
            _ => Vec::new(),
        };
        Self {
            elb: session.aws.elb().clone(),
            classic: session.aws.classic_elb().clone(),
            instance: instance.id.clone(),
            target_groups: of_workers(&group.target_group_arns),
            classic_names: of_workers(&group.classic_load_balancers),
        }
    }

    fn target(&self) -> TargetDescription {
        TargetDescription::builder().id(&self.instance).build()
    }

    fn classic_target(&self) -> classic::types::Instance {
        classic::types::Instance::builder()
            .instance_id(&self.instance)
            .build()
    }

    async fn leave(&self) -> Result<()> {
        for arn in &self.target_groups {
            let request = self
                .elb
                .deregister_targets()
                .target_group_arn(arn)
                .targets(self.target());
            unless_absent(
                request
                    .send()
                    .await
                    .during("elasticloadbalancing:DeregisterTargets"),
            )?;
        }
        for name in &self.classic_names {
            let request = self.classic.deregister_instances_from_load_balancer();
            let request = request
                .load_balancer_name(name)
                .instances(self.classic_target());
            let action = "elasticloadbalancing:DeregisterInstancesFromLoadBalancer";
            unless_absent(request.send().await.during(action))?;
        }
        Ok(())
    }

    pub async fn rejoin(&self) -> Result<()> {
        for arn in &self.target_groups {
            let request = self
                .elb
                .register_targets()
                .target_group_arn(arn)
                .targets(self.target());
            unless_absent(
                request
                    .send()
                    .await
                    .during("elasticloadbalancing:RegisterTargets"),
            )?;
        }
        for name in &self.classic_names {
            let request = self.classic.register_instances_with_load_balancer();
            let request = request
                .load_balancer_name(name)
                .instances(self.classic_target());
            let action = "elasticloadbalancing:RegisterInstancesWithLoadBalancer";
            unless_absent(request.send().await.during(action))?;
        }
        Ok(())
    }

    async fn has_connections(&self) -> Result<bool> {
        for arn in &self.target_groups {
            let request = self
                .elb
                .describe_target_health()
                .target_group_arn(arn)
                .targets(self.target());
            let reply = unless_absent(
                request
                    .send()
                    .await
                    .during("elasticloadbalancing:DescribeTargetHealth"),
            )?;
            let targets = reply
                .iter()
                .flat_map(|reply| reply.target_health_descriptions());
            let mut states = targets.filter_map(|target| target.target_health()?.state());
            if states.any(|state| *state != TargetHealthStateEnum::Unused) {
                return Ok(true);
            }
        }
        for name in &self.classic_names {
            let request = self.classic.describe_instance_health();
            let request = request
                .load_balancer_name(name)
                .instances(self.classic_target());
            let reply = unless_absent(
                request
                    .send()
                    .await
                    .during("elasticloadbalancing:DescribeInstanceHealth"),
            )?;
            let mut states = reply.iter().flat_map(|reply| reply.instance_states());
            if states.any(|state| state.state() == Some("InService")) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The instance may be gone or deregistered already, and the load balancer is somebody else's to delete.
fn unless_absent<T>(outcome: Result<T>) -> Result<Option<T>> {
    let absent = [
        "InvalidTarget",
        "InvalidInstance",
        "TargetGroupNotFound",
        "LoadBalancerNotFound",
    ];
    match outcome {
        Err(error) if absent.iter().any(|code| error.has_code(code)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
