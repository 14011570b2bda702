//! Whose a resource is. Every change and every delete rests on these rules.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use jiff::{SignedDuration, Timestamp};

use super::names::{self, CLUSTER_TAG_PREFIX, ID_TAG, LEGACY_CLUSTER_TAG, NAME_TAG, Tags};

/// The id of the cluster whose controllers made a resource. With [`ID_TAG`], an update would prune it.
pub const MADE_FOR_TAG: &str = "kedger.io/made-for";
/// Where the load balancer controller and the VPC's pod network put the cluster's name.
const CONTROLLERS_TAGS: [&str; 2] = ["elbv2.k8s.aws/cluster", "cluster.k8s.amazonaws.com/name"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// Made by us, then retagged `shared` or borrowed by id. Never changed or deleted.
    Released,
    /// Someone else's, met under a name that we would use.
    Foreign,
}

impl Ownership {
    pub fn of(tags: &Tags, cluster: &str, cluster_id: &str) -> Self {
        let claim = tags.get(&names::cluster_tag(cluster));
        Self::ours_if(has_id(tags, cluster_id)).released_if(claim.is_some_and(|it| it == "shared"))
    }

    /// For what carries the cluster's id in something other than a tag.
    pub fn ours_if(has_id: bool) -> Self {
        if has_id { Self::Ours } else { Self::Foreign }
    }

    pub fn released_if(self, is_released: bool) -> Self {
        match self {
            Self::Ours if is_released => Self::Released,
            other => other,
        }
    }
}

/// Whether this cluster made it, released or not.
pub fn has_id(tags: &Tags, cluster_id: &str) -> bool {
    tags.get(ID_TAG).is_some_and(|id| id == cluster_id)
}

/// The name and id of the cluster that made it and still owns it. A resource that was handed to
/// another tool keeps our id, so all of its tags must agree.
pub fn owner(tags: &Tags) -> Option<(&str, &str)> {
    let (cluster, name) = (tags.get(LEGACY_CLUSTER_TAG)?, tags.get(NAME_TAG)?);
    let is_its = name == cluster || name.ends_with(&format!(".{cluster}"));
    let is_owned = tags.get(&names::cluster_tag(cluster))? == "owned";
    (is_its && is_owned).then_some((cluster.as_str(), tags.get(ID_TAG)?.as_str()))
}

/// For an instance. It is stricter than [`Ownership::of`], so that a mistyped `shared` costs none.
pub fn why_not_to_replace(tags: &Tags, cluster: &str, cluster_id: &str) -> Option<String> {
    if !has_id(tags, cluster_id) {
        return Some(format!("its {ID_TAG} tag is not this cluster's"));
    }
    let key = names::cluster_tag(cluster);
    (tags.get(&key)? != "owned").then(|| format!("its {key} tag is not `owned`"))
}

/// Whether any cluster has a tag on it.
pub fn is_claimed(tags: &Tags) -> bool {
    let keys = [ID_TAG, MADE_FOR_TAG, LEGACY_CLUSTER_TAG];
    let is_clusters = |key: &&str| {
        key.starts_with(CLUSTER_TAG_PREFIX) || keys.contains(key) || CONTROLLERS_TAGS.contains(key)
    };
    tags.keys().any(|key| is_clusters(&key.as_str()))
}

/// Whether Kubernetes made it for a cluster of this name. [`Evidence`] tells whether for this one.
pub fn has_only_name(tags: &Tags, cluster: &str) -> bool {
    let names_it = |key: &&str| tags.get(*key).is_some_and(|name| name == cluster);
    let is_claimed = match tags.get(&names::cluster_tag(cluster)) {
        Some(claim) => claim == "owned",
        None => CONTROLLERS_TAGS.iter().any(names_it),
    };
    let legacy_name = tags.get(LEGACY_CLUSTER_TAG);
    is_claimed && legacy_name.is_none_or(|name| name == cluster) && !tags.contains_key(ID_TAG)
}

/// Why something with the cluster's name is not taken for the cluster's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Doubt {
    /// It has this id of another cluster.
    Anothers(String),
    /// This instance of another cluster with our name runs in the VPC.
    Namesake(String),
    Older,
    /// This `key=value` would settle it.
    Lacks(String),
}

impl Doubt {
    /// What the tag `key`, which holds a cluster's id, leaves in doubt.
    pub fn by_tag(key: &str, tags: &Tags, cluster_id: &str) -> Option<Self> {
        match tags.get(key) {
            Some(id) if id == cluster_id => None,
            Some(id) => Some(Self::Anothers(id.clone())),
            None => Some(Self::Lacks(format!("{key}={cluster_id}"))),
        }
    }

    /// What only our load balancers use is ours too, unless it is known to be another's.
    pub fn is_lifted_by(&self, users: &[String], is_ours: impl Fn(&String) -> bool) -> bool {
        let is_open = matches!(self, Self::Lacks(_) | Self::Namesake(_));
        is_open && !users.is_empty() && users.iter().all(is_ours)
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anothers(id) => write!(f, "another cluster of this name, with id {id}, made it"),
            Self::Namesake(instance) => write!(
                f,
                "it may belong with instance {instance}, which has this cluster's name and not its id"
            ),
            Self::Older => write!(f, "it is older than this cluster"),
            Self::Lacks(tag) => write!(
                f,
                "it has only the cluster's name, which others may have had; the tag {tag} would make it this cluster's"
            ),
        }
    }
}

/// A resource of ours that shows by when the cluster surely existed. It must outlive whatever
/// is ours by its age, so that a rerun can still tell.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Witness {
    pub made_by: Timestamp,
    pub id: String,
}

impl Witness {
    /// IAM dates a role to the start of its second, so what else was made in that second may be older.
    pub fn of_role(dated: Timestamp, id: String) -> Self {
        let made_by = dated + SignedDuration::from_secs(1);
        Self { made_by, id }
    }
}

/// What tells this cluster's leftovers from those of another with its name.
#[derive(Debug, Default)]
pub struct Evidence {
    pub cluster_id: String,
    /// The VPCs and subnets that we made. No earlier cluster can have left anything in them.
    pub places: BTreeSet<String>,
    /// The security groups that we made. No other cluster's controllers choose them.
    pub groups: BTreeSet<String>,
    /// An instance in the VPC that has our name and not our id.
    pub namesake: Option<String>,
    pub eldest: Option<Witness>,
}

impl Evidence {
    /// `uses` are the ids of its VPC, subnets and security groups.
    pub fn doubt(&self, tags: &Tags, uses: &[String], made: Option<Timestamp>) -> Option<Doubt> {
        let unproven = Doubt::by_tag(MADE_FOR_TAG, tags, &self.cluster_id)?;
        let uses_any = |ours: &BTreeSet<String>| uses.iter().any(|id| ours.contains(id));
        if matches!(unproven, Doubt::Anothers(_)) {
            return Some(unproven);
        }
        if uses_any(&self.groups) {
            return None;
        }
        if let Some(instance) = &self.namesake {
            return Some(Doubt::Namesake(instance.clone()));
        }
        if uses_any(&self.places) {
            return None;
        }
        match made.zip(self.eldest.as_ref()) {
            Some((made, eldest)) => (made < eldest.made_by).then_some(Doubt::Older),
            None => Some(unproven),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ownership::{Foreign, Ours, Released};
    use super::*;

    /// `id` and `claim` stand for our own tag and for Kubernetes's tag of cluster `c`.
    fn tags(short: &str) -> Tags {
        let pair = |word: &str| {
            let (key, value) = word.split_once('=').unwrap();
            let key = match key {
                "id" => ID_TAG,
                "claim" => "kubernetes.io/cluster/c",
                other => other,
            };
            (key.to_owned(), value.to_owned())
        };
        short.split_whitespace().map(pair).collect()
    }

    #[test]
    fn only_the_id_makes_it_ours_and_shared_or_borrowing_releases_it() {
        for (short, by_tags, when_borrowed) in [
            ("id=us claim=owned", Ours, Released),
            ("id=us", Ours, Released),
            ("id=us kubernetes.io/cluster/other=shared", Ours, Released),
            ("id=us claim=shared", Released, Released),
            ("id=them claim=owned", Foreign, Foreign),
            ("id=them claim=shared", Foreign, Foreign),
            ("claim=owned KubernetesCluster=c Name=c", Foreign, Foreign),
            ("kedger.io/made-for=us", Foreign, Foreign),
            ("", Foreign, Foreign),
        ] {
            let ownership = Ownership::of(&tags(short), "c", "us");
            assert_eq!(ownership, by_tags, "{short}");
            assert_eq!(ownership.released_if(true), when_borrowed, "{short}");
        }
    }

    #[test]
    fn a_resource_names_its_owner_only_if_all_its_tags_agree() {
        let ours = "id=us claim=owned KubernetesCluster=c kedger.io/name=nodes.c";
        assert_eq!(owner(&tags(ours)), Some(("c", "us")));
        for (old, new) in [
            ("owned", "shared"),
            ("id=us", ""),
            ("kedger.io/name=nodes.c", ""),
            ("Cluster=c", "Cluster=d kubernetes.io/cluster/d=owned"),
        ] {
            assert_eq!(owner(&tags(&ours.replace(old, new))), None, "{new}");
        }
    }

    #[test]
    fn any_clusters_tag_is_a_claim() {
        for short in [
            "kubernetes.io/cluster/other=owned",
            "claim=shared",
            "id=them",
            "KubernetesCluster=other",
            "elbv2.k8s.aws/cluster=other",
        ] {
            assert!(is_claimed(&tags(short)), "{short}");
        }
        assert!(!is_claimed(&tags("team=shared GuardDutyManaged=true")));
    }

    #[test]
    fn what_kubernetes_made_has_our_name_and_nothing_that_contradicts_it() {
        for (short, expected) in [
            ("claim=owned", true),
            ("claim=owned KubernetesCluster=c", true),
            ("elbv2.k8s.aws/cluster=c", true),
            ("cluster.k8s.amazonaws.com/name=c", true),
            ("elbv2.k8s.aws/cluster=other", false),
            ("elbv2.k8s.aws/cluster=c claim=shared", false),
            ("claim=owned KubernetesCluster=other", false),
            ("claim=owned id=them", false),
            ("kubernetes.io/cluster/other=owned", false),
            ("KubernetesCluster=c", false),
        ] {
            assert_eq!(has_only_name(&tags(short), "c"), expected, "{short}");
        }
    }

    #[test]
    fn stronger_evidence_overrules_weaker() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let doubt = |namesake: bool, tag: Option<&str>, uses: &str, made: Option<i64>| {
            let evidence = Evidence {
                cluster_id: "us".to_owned(),
                places: ["our-subnet".to_owned()].into(),
                groups: ["our-group".to_owned()].into(),
                namesake: namesake.then(|| "i-1".to_owned()),
                eldest: Some(Witness {
                    made_by: at(100),
                    id: "volume".to_owned(),
                }),
            };
            let tags = Tags::from_iter(tag.map(|id| (MADE_FOR_TAG.to_owned(), id.to_owned())));
            evidence.doubt(&tags, &[uses.to_owned()], made.map(at))
        };
        let anothers = Some(Doubt::Anothers("them".to_owned()));
        let namesake = Some(Doubt::Namesake("i-1".to_owned()));
        let lacks = Some(Doubt::Lacks("kedger.io/made-for=us".to_owned()));
        assert_eq!(doubt(true, Some("us"), "theirs", Some(1)), None);
        assert_eq!(doubt(false, Some("them"), "our-group", Some(200)), anothers);
        assert_eq!(doubt(true, None, "our-group", None), None);
        assert_eq!(doubt(true, None, "our-subnet", Some(200)), namesake);
        assert_eq!(doubt(false, None, "our-subnet", Some(1)), None);
        assert_eq!(doubt(false, None, "theirs", Some(100)), None);
        assert_eq!(doubt(false, None, "theirs", Some(200)), None);
        assert_eq!(doubt(false, None, "theirs", Some(99)), Some(Doubt::Older));
        assert_eq!(doubt(false, None, "theirs", None), lacks);
    }

    #[test]
    fn what_was_made_in_the_second_of_our_eldest_role_is_not_ours() {
        let at = |millisecond| Timestamp::from_millisecond(millisecond).unwrap();
        let evidence = Evidence {
            eldest: Some(Witness::of_role(at(100_000), "role".to_owned())),
            ..Evidence::default()
        };
        let doubt = |made| evidence.doubt(&Tags::new(), &[], Some(at(made)));
        assert_eq!(doubt(100_999), Some(Doubt::Older));
        assert_eq!(doubt(101_000), None);
    }

    #[test]
    fn only_what_our_balancers_alone_use_is_ours_through_them() {
        let is_lifted = |doubt: Doubt, users: &[&str]| {
            let users = Vec::from_iter(users.iter().map(|user| user.to_string()));
            doubt.is_lifted_by(&users, |user| user == "ours")
        };
        assert!(is_lifted(Doubt::Lacks(String::new()), &["ours"]));
        assert!(is_lifted(Doubt::Namesake(String::new()), &["ours"]));
        assert!(!is_lifted(Doubt::Anothers(String::new()), &["ours"]));
        assert!(!is_lifted(Doubt::Lacks(String::new()), &["ours", "theirs"]));
        assert!(!is_lifted(Doubt::Lacks(String::new()), &[]));
    }
}
