//! How a roll proceeds: the flags that the rolling commands share, and each group's limits.

use std::time::Duration;

use clap::ArgAction;
use humantime::parse_duration;

use crate::cluster::Role;
use crate::cluster::fleet::Group;
use crate::kube::Access;
use crate::roll::decide::Limits;
use crate::spec::{IntOrPercent, Manifest, RollingUpdate};

const DEFAULT_TIMEOUT: &str = "15m";

/// The flags of every command that terminates instances.
#[derive(Debug, Clone, clap::Args)]
#[group(id = "roll")]
pub struct Options {
    /// Terminate without draining or asking the API, for when it is down. etcd keeps its quorum
    #[arg(long = "cloudonly")]
    pub cloud_only: bool,
    /// How long a node may take to drain
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIMEOUT, value_parser = parse_duration)]
    pub drain_timeout: Duration,
    /// How long to wait for a remembership, or for the cluster to be healthy
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIMEOUT, value_parser = parse_duration)]
    pub validation_timeout: Duration,
    /// A pause between draining a node and terminating it
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    pub post_drain_delay: Duration,
    /// Stop if a drain times out; if false, terminate the node anyway
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    pub fail_on_drain_error: bool,
    /// Do not back etcd up before replacing a control-plane instance
    #[arg(long)]
    pub skip_backup: bool,
    #[command(flatten)]
    pub access: Access,
}

impl Default for Options {
    fn default() -> Self {
        let timeout = parse_duration(DEFAULT_TIMEOUT).expect("it is a duration");
        Self {
            cloud_only: false,
            drain_timeout: timeout,
            validation_timeout: timeout,
            post_drain_delay: Duration::ZERO,
            fail_on_drain_error: true,
            skip_backup: false,
            access: Access::default(),
        }
    }
}

/// The flags that say when a remembership is good enough.
#[derive(Debug, Clone, clap::Args)]
pub struct Checks {
    /// How many times in a row a new node must be seen healthy
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub validate_count: u32,
    /// Stop if a wait times out; if false, go on as long as etcd keeps its quorum
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    pub fail_on_validate_error: bool,
}

/// The flags that matter only when more than one instance is replaced.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Pace {
    /// How many worker groups to roll at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub parallel_groups: Option<u16>,
    /// Replace one instance at a time, and ask before each after the first
    #[arg(short, long, conflicts_with = "parallel_groups")]
    pub interactive: bool,
    /// A pause after terminating each worker
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub node_interval: Option<Duration>,
    /// A pause after terminating each control-plane instance
    #[arg(long, alias = "master-interval", value_name = "DURATION", value_parser = parse_duration)]
    pub control_plane_interval: Option<Duration>,
    /// A pause after terminating each bastion
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub bastion_interval: Option<Duration>,
}

impl Pace {
    pub(super) fn interval(&self, role: Role) -> Duration {
        let interval = match role {
            Role::Bastion => self.bastion_interval,
            Role::ControlPlane => self.control_plane_interval,
            Role::Node => self.node_interval,
        };
        interval.unwrap_or_default()
    }
}

/// Everything that the user asked of one roll.
#[derive(Debug, Clone)]
pub struct Request {
    pub scope: super::Scope,
    pub options: Options,
    pub checks: Checks,
    pub pace: Pace,
}

impl Request {
    pub(super) fn limits(&self, manifest: &Manifest, group: &Group) -> Limits {
        let own = manifest
            .group(&group.name)
            .map(|found| &found.spec.rolling_update);
        let default = &manifest.cluster.rolling_update;
        let size = group.desired_capacity as usize;
        let mut limits = resolve(own.unwrap_or(default), default, size);
        let one_at_a_time = |surges: bool| (usize::from(surges), usize::from(!surges));
        (limits.surge, limits.unavailable) = match &self.scope.instance {
            _ if group.role == Role::ControlPlane => one_at_a_time(false),
            Some(single) => one_at_a_time(single.surge),
            None if self.pace.interactive => one_at_a_time(limits.surge > 0),
            None => (limits.surge, limits.unavailable),
        };
        limits.drain_and_terminate |= self.scope.instance.is_some();
        if self.options.cloud_only {
            // Nothing shows when a remembership serves, so waiting beside it would gain nothing.
            limits.unavailable += std::mem::take(&mut limits.surge);
        }
        if !(group.target_group_arns.is_empty() && group.classic_load_balancers.is_empty()) {
            // Detaching takes an instance out of the group's own load balancers at once.
            limits.surge = limits.surge.min((size / 2).max(1));
        }
        limits
    }
}

/// As in kops, a surge rounds up, and a share that may be unavailable rounds down but not to none.
fn resolve(own: &RollingUpdate, default: &RollingUpdate, size: usize) -> Limits {
    let scaled = |value: &IntOrPercent, round: fn(usize) -> usize| match value {
        IntOrPercent::Count(count) => *count as usize,
        IntOrPercent::Percent(text) => {
            let percent: usize = text.trim_end_matches('%').parse().unwrap_or_default();
            round(percent.saturating_mul(size))
        }
    };
    let surge = own.max_surge.as_ref().or(default.max_surge.as_ref());
    let surge = surge.map_or(1, |value| scaled(value, |share| share.div_ceil(100)));
    let unavailable = own
        .max_unavailable
        .as_ref()
        .or(default.max_unavailable.as_ref());
    let unavailable = unavailable.map_or(0, |value| scaled(value, |share| (share / 100).max(1)));
    Limits {
        surge,
        unavailable: unavailable.max(usize::from(surge == 0)),
        drain_and_terminate: own.drain_and_terminate.or(default.drain_and_terminate) != Some(false),
    }
}

/// Reads a role as kops spells it in flags.
pub fn parse_role(text: &str) -> Result<Role, &'static str> {
    match text.to_lowercase().replace('-', "").as_str() {
        "bastion" => Ok(Role::Bastion),
        "controlplane" | "master" => Ok(Role::ControlPlane),
        "node" => Ok(Role::Node),
        _ => Err("expected control-plane, node or bastion"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_default_and_round_as_in_kops() {
        let parse = |yaml| serde_yaml::from_str::<RollingUpdate>(yaml).unwrap();
        for (own, default, expected) in [
            ("{}", "{}", (1, 0)),
            ("maxSurge: 0", "{}", (0, 1)),
            ("maxSurge: 25%", "maxSurge: 7", (3, 0)),
            ("maxUnavailable: 25%", "maxSurge: 7", (7, 2)),
            ("{}", "maxUnavailable: 1%", (1, 1)),
            ("maxSurge: 0%", "maxUnavailable: 0", (0, 1)),
        ] {
            let limits = resolve(&parse(own), &parse(default), 10);
            assert_eq!(
                (limits.surge, limits.unavailable),
                expected,
                "{own} over {default}"
            );
        }
    }
}
