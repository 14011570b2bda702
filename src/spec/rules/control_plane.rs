//! etcd's members and the groups that run them.

use std::collections::HashSet;

use super::{names, repeats, unique, volumes};
use crate::cluster::Role;
use crate::spec::problems::{listed, quoted};
use crate::spec::{ClusterSpec, EtcdCluster, Manifest, Problems};

pub(super) fn etcd(cluster: &ClusterSpec, problems: &mut Problems) {
    let all = &cluster.etcd_clusters;
    unique(
        "spec.etcdClusters",
        ".name",
        all.iter().map(|it| &it.name),
        problems,
    );
    if cluster.etcd().is_none() {
        problems
            .error("spec.etcdClusters", "there is no etcd cluster named `main`")
            .hint("add one, with a member for each control-plane group");
    }
    for (index, etcd) in all.iter().enumerate() {
        let path = format!("spec.etcdClusters[{index}]");
        match etcd.name.as_str() {
            "main" => members(&format!("{path}.etcdMembers"), etcd, problems),
            "events" => {
                let message = "the `events` cluster has no effect: events are kept in `main`";
                problems.note(format!("{path}.name"), message);
            }
            other if cluster.etcd().is_some() => {
                problems
                    .error(
                        format!("{path}.name"),
                        format!("an etcd cluster for {} is not supported", quoted(other)),
                    )
                    .hint("remove it: only Kubernetes gets an etcd, which is `main`");
            }
            _ => {}
        }
    }
}

fn members(path: &str, etcd: &EtcdCluster, problems: &mut Problems) {
    let members = &etcd.etcd_members;
    if ![1, 3, 5].contains(&members.len()) {
        problems
            .error(
                path,
                format!("etcd has {}", crate::ui::count(members.len(), "member")),
            )
            .hint("use 1, 3 or 5: an even number survives no more failures than one less");
    }
    // They become host names, in which case means nothing.
    let names: Vec<String> = members.iter().map(|it| it.name.to_lowercase()).collect();
    unique(path, ".name", &names, problems);
    for (index, group) in repeats(members.iter().map(|member| &member.instance_group)) {
        problems
            .error(
                format!("{path}[{index}].instanceGroup"),
                format!("{} already runs a member", quoted(group)),
            )
            .hint("give each member a control-plane group of its own");
    }
    for (index, member) in members.iter().enumerate() {
        let path = format!("{path}[{index}]");
        names::check(format!("{path}.name"), &member.name, problems);
        let fields = ["volumeSize", "volumeIops", "volumeThroughput", "kmsKeyId"];
        volumes::disk(&path, fields, &member.disk(), problems);
    }
}

pub(super) fn members_and_groups(manifest: &Manifest, problems: &mut Problems) {
    let mut all = manifest.cluster.etcd_clusters.iter();
    let Some(main) = all.position(|etcd| etcd.name == "main") else {
        return;
    };
    let path = format!("spec.etcdClusters[{main}].etcdMembers");
    let groups = manifest
        .groups
        .iter()
        .filter(|it| it.spec.role == Role::ControlPlane);
    let groups: Vec<&str> = groups.map(|group| group.name.as_str()).collect();
    let mut without_member: HashSet<&str> = groups.iter().copied().collect();
    let known = without_member.clone();
    let mut is_misnamed = false;
    for (index, member) in manifest.cluster.etcd_members().iter().enumerate() {
        let name = member.instance_group.as_str();
        without_member.remove(name);
        if !known.contains(name) {
            is_misnamed = true;
            let message = format!("there is no control-plane group {}", quoted(name));
            let hint = match groups.as_slice() {
                [] => "add an InstanceGroup with `role: ControlPlane`; if it is in another file, give both with -f".to_owned(),
                _ => format!("the control-plane groups are {}", listed(&groups)),
            };
            problems
                .error(format!("{path}[{index}].instanceGroup"), message)
                .hint(hint);
        }
    }
    for group in groups
        .iter()
        .filter(|it| !is_misnamed && without_member.contains(*it))
    {
        problems
            .error(
                &path,
                format!("the control-plane group {} has no member", quoted(group)),
            )
            .hint(format!("add one with `instanceGroup: {group}`"));
    }
}
