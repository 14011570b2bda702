//! Drains outside a roll: for a group that shrinks, goes or is renamed.

use serde_json::json;

use crate::fake_kube::{Cluster, WORKERS, assert_says};
use crate::rolling::ids;
use crate::sandbox::CLUSTER;

#[test]
fn a_renamed_group_starts_as_large_as_the_autoscaler_had_made_the_old_one() {
    let cluster = Cluster::with_workers(2);
    cluster.change_workers(&["spec.maxSize=12"]);
    cluster.scale_workers(9);
    let old = cluster.workers();
    let manifest = cluster.kedger("get all -o yaml").ok().stdout;
    cluster
        .sandbox
        .write("renamed.yaml", manifest.replace(WORKERS, "workers"));
    let update = "update cluster -f renamed.yaml --prune --yes";

    cluster.api().joins_fail = true;
    let waited = cluster
        .kedger(&format!("{update} --validation-timeout 1s"))
        .fails();
    assert_says(
        &waited,
        &["desiredCapacity: 9", "workers has 0 of 9 nodes ready"],
    );
    assert_eq!(cluster.api().writes, [""; 0]);

    let mut new = cluster.workers();
    new.retain(|worker| !old.contains(worker));
    new.iter().for_each(|worker| cluster.api().join(worker));
    cluster.api().fewest_workers = None;
    cluster.kedger(update).ok();
    assert_eq!(ids(&cluster.workers()), ids(&new));
    assert_eq!(cluster.api().fewest_workers, Some(9));
    cluster.kedger("update cluster --detailed-exitcode").ok();
}

#[test]
fn every_command_that_drains_takes_the_apis_address_and_the_timeout() {
    let cluster = Cluster::create(&["--zones", "eu-west-1a,eu-west-1b", "--node-count", "2"]);
    let mut workers = cluster.workers();
    workers.retain(|worker| worker.zone == "eu-west-1a");
    cluster.api().pin_pod(&workers[0].node_name);
    cluster
        .kedger(&format!(
            "edit ig {WORKERS} --set spec.minSize=0,spec.maxSize=0"
        ))
        .ok();
    for command in [
        "update cluster",
        "reconcile cluster",
        &format!("delete ig {WORKERS}"),
    ] {
        let line =
            format!("{command} --yes --drain-timeout 1s --api-server https://tunnel.test:8443");
        cluster.api().is_down = true;
        assert_says(
            &cluster.kedger(&line).fails(),
            &["cannot reach the API at https://tunnel.test:8443"],
        );
        cluster.api().is_down = false;
        assert_says(
            &cluster.kedger(&line).fails(),
            &["PodDisruptionBudget", "1s"],
        );
    }
    assert_eq!(cluster.workers().len(), 2);
}

#[test]
fn a_pending_drain_does_not_hold_up_what_would_bring_the_api_back() {
    let cluster = Cluster::with_workers(2);
    cluster
        .kedger(&format!(
            "edit ig {WORKERS} --set spec.minSize=1,spec.maxSize=1"
        ))
        .ok();
    cluster
        .kedger("edit cluster --set spec.kubernetesApiAccess=[198.51.100.0/24]")
        .ok();
    cluster.api().is_down = true;
    assert_says(
        &cluster.kedger("update cluster --yes").fails(),
        &["cannot drain nodes"],
    );
    let rules = json!(cluster.sandbox.resources("security-group-rule"));
    assert_says(&rules, &["198.51.100.0/24"]);
    assert_eq!(cluster.workers().len(), 2);

    cluster.api().is_down = false;
    cluster.kedger("update cluster --yes").ok();
    assert_eq!(cluster.sizes(), [1; 4]);
    assert_eq!(cluster.api().undrained, [""; 0]);
}

#[test]
fn a_rename_in_two_steps_grows_the_new_group_before_it_drains() {
    for removal in [
        "update cluster -f renamed.yaml --prune",
        &format!("delete ig {WORKERS}"),
    ] {
        let cluster = Cluster::with_workers(1);
        cluster.change_workers(&["spec.maxSize=12"]);
        cluster.scale_workers(4);
        let manifest = cluster.kedger("get all -o yaml").ok().stdout;
        cluster
            .sandbox
            .write("renamed.yaml", manifest.replace(WORKERS, "workers"));
        cluster.kedger("update cluster -f renamed.yaml --yes").ok();
        cluster.api().fewest_workers = None;

        let output = cluster.kedger(&format!("{removal} --yes")).ok();
        assert_says(&output, &["desiredCapacity: 1 -> 4"]);
        assert_eq!(
            (cluster.workers().len(), cluster.api().fewest_workers),
            (4, Some(4))
        );
        cluster.kedger("update cluster --detailed-exitcode").ok();
    }
}

#[test]
fn a_group_that_goes_drains_members_that_have_lost_tags_and_spares_a_stranger() {
    let cluster = Cluster::create(&["--zones", "eu-west-1a,eu-west-1b", "--node-count", "6"]);
    let mut old = cluster.workers();
    old.retain(|worker| worker.zone == "eu-west-1a");
    let untag = |instance: &str, key: &str| {
        let tags = json!({"Resources": [instance], "Tags": [{"Key": key}]});
        cluster.sandbox.aws("ec2", "DeleteTags", tags);
    };
    old.iter()
        .for_each(|worker| untag(&worker.id, "kops.k8s.io/instancegroup"));
    untag(&old[1].id, "kedger.io/name");
    untag(&old[2].id, "kedger.io/cluster-id");
    let manifest = cluster.kedger("get all -o yaml").ok().stdout;
    let rest = manifest
        .split("---\n")
        .filter(|document| !document.contains(WORKERS));
    cluster
        .sandbox
        .write("less.yaml", Vec::from_iter(rest).join("---\n"));
    let update = "update cluster -f less.yaml --prune --yes";
    assert_says(
        &cluster.kedger(update).fails(),
        &[&format!("its member {}", old[2].id)],
    );

    let stranger = json!({"AutoScalingGroupName": format!("{WORKERS}.{CLUSTER}"), "InstanceIds": [old[2].id], "ShouldDecrementDesiredCapacity": false});
    cluster
        .sandbox
        .aws("autoscaling", "DetachInstances", stranger);
    assert_says(
        &cluster.kedger(update).ok().stdout,
        &[&old[0].id, &old[1].id],
    );
    cluster.api().follow(&cluster.sandbox);
    assert_eq!(cluster.api().undrained, [""; 0]);
    assert!(ids(&cluster.workers()).contains(&&*old[2].id));
}
