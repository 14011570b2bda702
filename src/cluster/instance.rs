//! An EC2 instance, in the one form that plans, rolls and validation share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use semver::Version;
use serde::{Serialize, Serializer};

use super::Role;
use super::names::{self, CONFIG_TAG, DETACHED_TAG, VERSION_TAG};

/// AWS sets it on a group's members and warm instances, and takes it off one that is detached.
pub const IN_GROUP_TAG: &str = "aws:autoscaling:groupName";

/// A launch template's id, and a version's number.
pub type TemplateVersion = (String, i64);

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    pub zone: String,
    pub subnet_id: String,
    pub private_ip: String,
    pub public_ip: Option<String>,
    pub instance_type: String,
    pub hostname_type: String,
    /// The name that its Node has, or will have.
    pub node_name: String,
    /// EC2's state, such as `pending` or `running`.
    pub state: String,
    /// Its group's state for it, such as `InService`, which `plan::nodes::membership` adds. None once detached.
    pub lifecycle_state: Option<String>,
    pub launched_at: Timestamp,
    #[serde(flatten, serialize_with = "version_and_tags")]
    pub tags: BTreeMap<String, String>,
    /// In a fleet: how it differs from what its group launches now, such as `spot -> on-demand`.
    pub stale: Vec<String>,
    #[serde(skip)]
    pub is_spot: bool,
    /// The ids of those that are attached.
    #[serde(skip)]
    pub volumes: Vec<String>,
    /// The ids of its security groups and its subnet, and its profile's ARN.
    #[serde(skip)]
    pub uses: Vec<String>,
}

fn version_and_tags<S: Serializer>(
    tags: &BTreeMap<String, String>,
    to: S,
) -> Result<S::Ok, S::Error> {
    serde_json::json!({"kubernetesVersion": tags.get(VERSION_TAG), "tags": tags}).serialize(to)
}

/// Where an instance stands with its auto scaling group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    /// It counts towards the desired capacity.
    Member,
    Detached,
    Warm,
    Standby,
    Terminating,
}

impl Membership {
    pub fn of(lifecycle_state: Option<&str>) -> Self {
        match lifecycle_state {
            None | Some("Detaching" | "Detached") => Self::Detached,
            Some(state) if state.contains("Terminat") => Self::Terminating,
            Some(state) if state.contains("Standby") => Self::Standby,
            Some(state) if state.starts_with("Warmed") => Self::Warm,
            Some(_) => Self::Member,
        }
    }
}

impl Instance {
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.tags.contains_key(names::role_tags(role)[0])
    }

    /// The Kubernetes version that it was launched with.
    pub fn version(&self) -> Option<Version> {
        self.tag(VERSION_TAG)?.parse().ok()
    }

    /// Why it must be replaced once its group launches `coming`, if it runs an older version.
    pub fn upgrade_reason(&self, coming: Option<&Version>) -> Option<String> {
        let (runs, coming) = self.version().zip(coming)?;
        (runs < *coming).then(|| format!("Kubernetes version {runs} -> {coming}"))
    }

    /// Of the node configuration that it was launched with.
    pub fn config_digest(&self) -> Option<&str> {
        self.tag(CONFIG_TAG)
    }

    pub fn template_version(&self) -> Option<TemplateVersion> {
        let number = self.tag("aws:ec2launchtemplate:version")?.parse().ok()?;
        Some((self.tag("aws:ec2launchtemplate:id")?.to_owned(), number))
    }

    pub fn is_alive(&self) -> bool {
        !matches!(&*self.state, "shutting-down" | "terminated")
    }

    pub fn is_running(&self) -> bool {
        self.state == "running"
    }

    pub fn membership(&self) -> Membership {
        Membership::of(self.lifecycle_state.as_deref())
    }

    pub fn is(&self, membership: Membership) -> bool {
        self.membership() == membership
    }

    pub fn is_standby_or_terminating(&self) -> bool {
        self.is(Membership::Standby) || self.is(Membership::Terminating)
    }

    /// A roll has detached it, or was about to, so that its replacement would start beside it.
    pub fn was_surged(&self) -> bool {
        self.tags.contains_key(DETACHED_TAG) && !self.is_standby_or_terminating()
    }

    /// A roll leaves alone one that was detached by hand, or that its group does not list yet.
    pub fn can_be_rolled(&self) -> bool {
        self.is(Membership::Member) || self.is(Membership::Warm) || self.was_surged()
    }
}

#[cfg(test)]
mod tests {
    use super::Membership::*;
    use super::*;

    fn tagged(tags: &[(&str, &str)]) -> Instance {
        let tags = tags.iter().map(|(k, v)| (k.to_string(), v.to_string()));
        Instance {
            tags: tags.collect(),
            ..Instance::default()
        }
    }

    #[test]
    fn the_lifecycle_state_and_the_rolls_tag_say_whether_it_can_be_rolled() {
        for (state, membership, untagged, with_tag) in [
            (Some("InService"), Member, true, true),
            (Some("Pending:Wait"), Member, true, true),
            (Some("Warmed:Stopped"), Warm, true, true),
            (Some("Warmed:Terminating"), Terminating, false, false),
            (Some("Terminating:Wait"), Terminating, false, false),
            (Some("EnteringStandby"), Standby, false, false),
            (Some("Detaching"), Detached, false, true),
            (Some("Detached"), Detached, false, true),
            (None, Detached, false, true),
        ] {
            for (tags, expected) in [(&[][..], untagged), (&[(DETACHED_TAG, "g")], with_tag)] {
                let mut instance = tagged(tags);
                instance.lifecycle_state = state.map(str::to_owned);
                assert_eq!(instance.membership(), membership, "{state:?}");
                assert_eq!(instance.can_be_rolled(), expected, "{state:?} {tags:?}");
            }
        }
    }

    #[test]
    fn only_an_older_version_is_a_reason_to_upgrade() {
        let instance = tagged(&[(VERSION_TAG, "1.35.2")]);
        let reason = |minor| instance.upgrade_reason(Some(&Version::new(1, minor, 2)));
        assert_eq!(reason(36).unwrap(), "Kubernetes version 1.35.2 -> 1.36.2");
        assert_eq!([reason(35), reason(34)], [None, None]);
        let dumped = serde_json::to_value(&instance).unwrap();
        assert_eq!(dumped["kubernetesVersion"], "1.35.2");
        assert_eq!(dumped["tags"][VERSION_TAG], "1.35.2");
    }
}
