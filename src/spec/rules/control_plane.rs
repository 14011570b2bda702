//! etcd's settings, its members and the groups that run them.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexSet;
use semver::Version;

use super::repeats::{repeats, unique};
use super::{names, volumes};
use crate::cluster::Role;
use crate::spec::format::{is_http_url, is_image};
use crate::spec::problems::{Problems, listed, quoted};
use crate::spec::{ClusterSpec, EtcdCluster, EtcdFields, Manifest};

/// etcd refuses to start if a variable names a flag that it is also given.
const OUR_ETCD_VARIABLES: [&str; 12] = [
    "ETCD_ADVERTISE_",
    "ETCD_CERT_FILE",
    "ETCD_CLIENT_CERT_AUTH",
    "ETCD_DATA_DIR",
    "ETCD_FEATURE_GATES",
    "ETCD_INITIAL_",
    "ETCD_KEY_FILE",
    "ETCD_LISTEN_",
    "ETCD_NAME",
    "ETCD_PEER_",
    "ETCD_SNAPSHOT_COUNT",
    "ETCD_TRUSTED_CA_FILE",
];

pub(super) fn etcd(cluster: &ClusterSpec, problems: &mut Problems) {
    let all = &cluster.etcd_clusters;
    let names = all.iter().map(|etcd| &etcd.name);
    unique("spec.etcdClusters[].name", names, problems);
    if cluster.etcd().is_none() {
        problems
            .error("spec.etcdClusters", "there is no etcd cluster named `main`")
            .hint("add one, with a member for each control-plane group");
    }
    for (index, etcd) in all.iter().enumerate() {
        let path = format!("spec.etcdClusters[{index}]");
        match etcd.name.as_str() {
            "main" => {
                members(&format!("{path}.etcdMembers"), etcd, problems);
                settings(&path, &etcd.settings, problems);
            }
            "events" => {
                let message = "the `events` cluster has no effect: events are kept in `main`";
                problems.note(format!("{path}.name"), message);
            }
            other if cluster.etcd().is_some() => {
                let message = format!("an etcd cluster for {} is not supported", quoted(other));
                let hint = "remove it: only Kubernetes gets an etcd, which is `main`";
                problems.error(format!("{path}.name"), message).hint(hint);
            }
            _ => {}
        }
    }
}

fn members(path: &str, etcd: &EtcdCluster, problems: &mut Problems) {
    let members = &etcd.etcd_members;
    if ![1, 3, 5].contains(&members.len()) {
        let message = format!("etcd has {}", crate::ui::count(members.len(), "member"));
        let hint = "use 1, 3 or 5: an even number survives no more failures than one less";
        problems.error(path, message).hint(hint);
    }
    // They become host names, in which case means nothing.
    let names: Vec<String> = members.iter().map(|it| it.name.to_lowercase()).collect();
    unique(&format!("{path}[].name"), &names, problems);
    for (index, group) in repeats(members.iter().map(|member| &member.instance_group)) {
        let message = format!("{} already runs a member", quoted(group));
        problems
            .error(format!("{path}[{index}].instanceGroup"), message)
            .hint("give each member a control-plane group of its own");
    }
    let mut hosts = HashSet::new();
    for (index, member) in members.iter().enumerate() {
        let path = format!("{path}[{index}]");
        names::check(format!("{path}.name"), &member.name, problems);
        let label = names[index].replace(['.', '_'], "-");
        if label.len() > 58 || label.ends_with('-') || !hosts.insert(label) {
            let message = "a member's name must end in a letter or digit, have 58 characters at most, and differ from the others by more than case and punctuation";
            problems.error(format!("{path}.name"), message);
        }
        let fields = ["volumeSize", "volumeIops", "volumeThroughput", "kmsKeyId"];
        volumes::disk(&path, fields, &member.disk(), problems);
    }
}

fn settings(path: &str, etcd: &EtcdFields, problems: &mut Problems) {
    let at = |field: &str| format!("{path}.{field}");
    let supported = Version::new(3, 5, 11)..Version::new(3, 8, 0);
    if etcd.version.iter().any(|it| !supported.contains(it)) {
        let message = "etcd must be 3.7, 3.6, or 3.5.11 or a later 3.5";
        problems.error(at("version"), message);
    }
    if etcd.image.iter().any(|image| !is_image(image)) {
        problems.error(at("image"), "this is not the name of an image");
    }
    if etcd.manager.interval() < Duration::from_mins(5) {
        let message = "backups must be at least 5m apart";
        problems.error(at("manager.backupInterval"), message);
    }
    let mut urls = etcd.manager.listen_metrics_urls.iter();
    if urls.any(|url| !is_http_url(url) || url.contains('@')) {
        let message = "each must be an address such as `http://0.0.0.0:8081`";
        problems.error(at("manager.listenMetricsURLs"), message);
    }
    for (index, name) in etcd.manager.env.iter().map(|it| &it.name).enumerate() {
        let path = at(&format!("manager.env[{index}].name"));
        let unsupported = |why| format!("`{name}` is not supported: {why}");
        if name.starts_with("ETCD_MANAGER_") {
            problems
                .error(path, unsupported("etcd runs without etcd-manager"))
                .hint("`backupInterval` and `backupRetentionDays` set the backups");
        } else if OUR_ETCD_VARIABLES.iter().any(|ours| name.starts_with(ours))
            || name.ends_with("_CORRUPT_CHECK")
            || name.ends_with("_PROGRESS_NOTIFY_INTERVAL")
        {
            problems
                .error(path, unsupported("it is set already"))
                .hint("`listenMetricsURLs` adds addresses for metrics");
        }
    }
}

pub(super) fn members_and_groups(manifest: &Manifest, problems: &mut Problems) {
    let mut all = manifest.cluster.etcd_clusters.iter();
    let Some(main) = all.position(|etcd| etcd.name == "main") else {
        return;
    };
    let path = format!("spec.etcdClusters[{main}].etcdMembers");
    let groups = manifest.groups.iter();
    let groups = groups.filter(|it| it.spec.role == Role::ControlPlane);
    let groups: IndexSet<&str> = groups.map(|group| group.name.as_str()).collect();
    let members = manifest.cluster.etcd_members().iter();
    let named = members.map(|it| it.instance_group.as_str());
    let with_member: HashSet<&str> = named.clone().collect();
    let mut is_misnamed = false;
    for (index, name) in named.enumerate() {
        if !groups.contains(name) {
            is_misnamed = true;
            let message = format!("there is no control-plane group {}", quoted(name));
            let hint = match groups.len() {
                0 => "add an InstanceGroup with `role: ControlPlane`; if it is in another file, give both with -f".to_owned(),
                _ => format!("the control-plane groups are {}", listed(&groups)),
            };
            problems
                .error(format!("{path}[{index}].instanceGroup"), message)
                .hint(hint);
        }
    }
    let without_member = groups.iter().filter(|it| !with_member.contains(*it));
    for group in without_member.filter(|_| !is_misnamed) {
        let message = format!("the control-plane group {} has no member", quoted(group));
        let hint = format!("add one with `instanceGroup: {group}`");
        problems.error(&path, message).hint(hint);
    }
}
