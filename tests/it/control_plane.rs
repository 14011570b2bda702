//! What may end a control-plane instance: etcd's quorum, its volumes' holders and its backup.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fake_kube::api::conditions;
use crate::fake_kube::{Cluster, Instance, assert_says};
use crate::rolling::{BIGGER, ids, terminations};
use crate::sandbox::{CLUSTER, STATE_BUCKET};

const ZONES: [char; 3] = ['a', 'b', 'c'];

fn three_members() -> Cluster {
    let zones = "eu-west-1a,eu-west-1b,eu-west-1c";
    Cluster::create(&[
        "--zones",
        zones,
        "--control-plane-count",
        "3",
        "--node-count",
        "1",
    ])
}

fn in_zone(cluster: &Cluster, zone: char) -> Vec<Instance> {
    let mut members = cluster.instances("control-plane");
    members.retain(|member| member.zone.ends_with(zone));
    members
}

fn member(cluster: &Cluster, zone: char) -> String {
    in_zone(cluster, zone).remove(0).id
}

/// Plays an instance's boot: it takes the volume, and writes these marks.
fn boot(cluster: &Cluster, zone: char, instance: &str, marks: &[&str]) {
    let name = json!({"Filters": [{"Name": "tag:Name", "Values": [format!("{zone}.etcd-main.{CLUSTER}")]}]});
    let volumes = cluster.sandbox.aws("ec2", "DescribeVolumes", name);
    let attachment = json!({"VolumeId": volumes["Volumes"][0]["VolumeId"], "InstanceId": instance, "Device": "/dev/xvdu"});
    cluster.sandbox.aws("ec2", "AttachVolume", attachment);
    marks
        .iter()
        .for_each(|mark| write_mark(cluster, zone, mark));
}

fn write_mark(cluster: &Cluster, zone: char, mark: &str) {
    let key = format!("{}etcd/{mark}/{zone}", cluster.root);
    let object = json!({"Bucket": STATE_BUCKET, "Key": key, "Body": "initial"});
    cluster.sandbox.aws("s3", "PutObject", object);
}

fn boot_fully(cluster: &Cluster, zone: char) {
    boot(cluster, zone, &member(cluster, zone), &["members", "ready"]);
}

/// AWS's times are in whole seconds, and no real boot ends within the second of its predecessor's.
fn let_marks_age() {
    sleep(Duration::from_millis(1100));
}

/// The update that renames these zones' control-plane groups.
fn rename(cluster: &Cluster, zones: &[char]) -> String {
    let mut manifest = cluster.kedger("get all -o yaml").ok().stdout;
    for zone in zones {
        manifest = manifest.replace(
            &format!("control-plane-eu-west-1{zone}"),
            &format!("etcd-{zone}"),
        );
    }
    cluster.sandbox.write("renamed.yaml", manifest);
    "update cluster -f renamed.yaml --prune --yes".to_owned()
}

fn grow_by_hand(cluster: &Cluster) -> Vec<Instance> {
    let name = format!("control-plane-eu-west-1a.masters.{CLUSTER}");
    let sizes = json!({"AutoScalingGroupName": name, "MinSize": 2, "MaxSize": 2});
    cluster
        .sandbox
        .aws("autoscaling", "UpdateAutoScalingGroup", sizes);
    in_zone(cluster, 'a')
}

#[test]
fn a_group_that_was_grown_by_hand_keeps_the_instance_with_the_volume() {
    for (holder_is_first, flag) in [(true, ""), (false, "--cloudonly")] {
        let cluster = Cluster::with_workers(1);
        let first = member(&cluster, 'a');
        let mut both = grow_by_hand(&cluster);
        both.sort_by_key(|instance| (instance.id == first) != holder_is_first);
        let (holder, spare) = (&both[0].id, &both[1].id);
        boot(&cluster, 'a', holder, &["members", "ready"]);

        let output = cluster.kedger(&format!("update cluster --yes {flag}")).ok();
        assert_says(&output.stdout, &[spare, "with no pods to drain"]);
        assert_eq!(ids(&cluster.instances("control-plane")), [holder]);
        cluster.kedger("update cluster --detailed-exitcode").ok();
    }
}

#[test]
fn a_plan_that_would_end_most_members_together_is_refused() {
    let cluster = three_members();
    // A tool that manages tags may have taken kops's off.
    let members = cluster.instances("control-plane");
    let tags = json!([{"Key": "kops.k8s.io/instancegroup"}]);
    cluster.sandbox.aws(
        "ec2",
        "DeleteTags",
        json!({"Resources": ids(&members), "Tags": tags}),
    );
    let before = cluster.sandbox.snapshot();
    for (zones, flag) in [(&ZONES[..], ""), (&ZONES[1..], "--cloudonly")] {
        let refused = cluster
            .kedger(&format!("{} {flag}", rename(&cluster, zones)))
            .fails();
        assert_says(
            &refused,
            &[
                "would lose their quorum",
                "one control-plane group at a time",
            ],
        );
    }
    for (fields, refusal) in [
        (
            "mixedInstancesPolicy: {instances: [m5.large], onDemandAboveBase: 0}",
            "would lose their quorum",
        ),
        (
            "maxInstanceLifetime: 48h",
            "could replace most of etcd's members at once",
        ),
    ] {
        let manifest = cluster.kedger("get all -o yaml").ok().stdout;
        let role = "  role: ControlPlane\n";
        let manifest = manifest.replace(role, &format!("{role}  {fields}\n"));
        let refused = cluster
            .kedger("update cluster -f - --yes")
            .stdin(manifest)
            .fails();
        assert_says(&refused, &[refusal]);
    }
    assert_eq!(cluster.sandbox.snapshot(), before);
}

#[test]
fn a_renamed_member_goes_after_a_backup_and_only_while_the_others_serve() {
    let cluster = three_members();
    ZONES
        .into_iter()
        .for_each(|zone| boot_fully(&cluster, zone));
    let (old, update) = (member(&cluster, 'a'), rename(&cluster, &['a']));
    let other = in_zone(&cluster, 'b').remove(0).node_name;
    let set_ready = |ready| cluster.api().node(&other)["status"]["conditions"] = conditions(ready);
    // The new group's instance has no Node until it has the volume.
    cluster.api().joins_fail = true;
    cluster.sandbox.clear_log();

    let impatient = format!("{update} --validation-timeout 1s");
    assert_says(
        &cluster.kedger(&impatient).fails(),
        &["etcd took no backup"],
    );
    set_ready(false);
    assert_says(
        &cluster
            .kedger(&format!("{impatient} --skip-backup"))
            .fails(),
        &[&format!("{old} stays, since only 1 of etcd's 3 members")],
    );
    assert_eq!(terminations(&cluster), [""; 0]);
    assert_eq!(cluster.api().writes, [""; 0]);

    set_ready(true);
    assert_says(
        &cluster.backing_up(&update).stdout,
        &[&old, "etcd is backed up"],
    );
    assert_eq!(terminations(&cluster), [old]);
    cluster.kedger("update cluster --detailed-exitcode").ok();
}

#[test]
fn without_the_api_a_second_rename_waits_for_the_first_members_own_word() {
    let cluster = three_members();
    ZONES
        .into_iter()
        .for_each(|zone| boot_fully(&cluster, zone));
    let_marks_age();
    cluster.api().is_down = true;
    let update = |zone| {
        let flags = "--cloudonly --skip-backup --validation-timeout 1s";
        cluster.kedger(&format!("{} {flags}", rename(&cluster, &[zone])))
    };
    update('a').ok();
    let second = member(&cluster, 'b');
    let refusal = format!("{second} stays");
    assert_says(&update('b').fails(), &[&refusal]);
    boot(&cluster, 'a', &member(&cluster, 'a'), &["members"]);
    assert_says(&update('b').fails(), &[&refusal]);
    write_mark(&cluster, 'a', "ready");
    update('b').ok();
    assert!(!ids(&in_zone(&cluster, 'b')).contains(&&*second));
}

fn make_stale(cluster: &Cluster) {
    for zone in ZONES {
        cluster
            .kedger(&format!(
                "edit ig control-plane-eu-west-1{zone} --set {BIGGER}"
            ))
            .ok();
    }
    cluster.kedger("update cluster --yes").ok();
    cluster.sandbox.clear_log();
    cluster.api().is_down = true;
}

const BLIND_ROLL: &str =
    "rolling-update cluster --yes --cloudonly --validate-count 1 --validation-timeout 3s";

#[test]
fn a_roll_without_the_api_takes_the_broken_member_first_and_keeps_the_quorum() {
    let cluster = three_members();
    boot_fully(&cluster, 'a');
    boot_fully(&cluster, 'b');
    let old = ZONES.map(|zone| member(&cluster, zone));
    make_stale(&cluster);
    let roll = || cluster.kedger(&format!("{BLIND_ROLL} --skip-backup"));

    assert_says(&roll().fails(), &["which is no quorum"]);
    assert_eq!(terminations(&cluster), [&*old[2]]);
    boot_fully(&cluster, 'c');
    assert_says(&roll().fails(), &["which is no quorum"]);
    assert_eq!(terminations(&cluster), [&*old[2], &old[0]]);
    boot_fully(&cluster, 'a');
    roll().ok();
    assert_eq!(terminations(&cluster), [&*old[2], &old[0], &old[1]]);
}

#[test]
fn where_etcd_answers_nobody_a_roll_waits_only_for_each_member_to_start() {
    let cluster = three_members();
    ZONES
        .into_iter()
        .for_each(|zone| boot_fully(&cluster, zone));
    let_marks_age();
    make_stale(&cluster);
    let mut counts: Vec<Value> = Vec::new();
    for zone in ZONES {
        let output = cluster.kedger(BLIND_ROLL).run();
        counts.push(json!([terminations(&cluster).len(), output.code]));
        boot(&cluster, zone, &member(&cluster, zone), &["members"]);
    }
    assert_eq!(json!(counts), json!([[1, 1], [2, 1], [3, 0]]));
}

#[test]
fn a_member_that_its_group_is_terminating_does_not_count_though_it_runs() {
    let cluster = three_members();
    for zone in ZONES {
        boot_fully(&cluster, zone);
        let group = format!("control-plane-eu-west-1{zone}.masters.{CLUSTER}");
        let hook = json!({"AutoScalingGroupName": group, "LifecycleHookName": "slow", "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING", "HeartbeatTimeout": 600});
        cluster.sandbox.aws("autoscaling", "PutLifecycleHook", hook);
    }
    make_stale(&cluster);
    for _ in 0..2 {
        let refused = cluster
            .kedger(&format!("{BLIND_ROLL} --skip-backup"))
            .fails();
        assert_says(&refused, &["which is no quorum"]);
        assert_eq!(terminations(&cluster).len(), 1);
    }
}

#[test]
fn a_member_that_once_booted_and_no_longer_answers_does_not_count() {
    let cluster = three_members();
    ZONES
        .into_iter()
        .for_each(|zone| boot_fully(&cluster, zone));
    let targets = cluster.sandbox.resources("target-group").remove(0);
    let dead = json!({"TargetGroupArn": targets["TargetGroupArn"], "Targets": [{"Id": member(&cluster, 'c')}]});
    cluster.sandbox.aws("elbv2", "DeregisterTargets", dead);
    let flags = "--yes --cloudonly --skip-backup --validation-timeout 1s";
    let delete = format!("delete instance {} {flags}", member(&cluster, 'a'));
    assert_says(&cluster.kedger(&delete).fails(), &["which is no quorum"]);
}

#[test]
fn a_member_that_aws_has_yet_to_move_to_spot_does_not_count() {
    let cluster = three_members();
    ZONES
        .into_iter()
        .for_each(|zone| boot_fully(&cluster, zone));
    let to_spot = |zone: char| {
        let edit = format!("edit ig control-plane-eu-west-1{zone} --set");
        let spot = "spec.mixedInstancesPolicy={onDemandAboveBase: 0}";
        cluster.kedger(&edit).args([spot]).ok();
        cluster.kedger("update cluster --yes --skip-backup --validation-timeout 1s")
    };
    to_spot('a').ok();
    assert_says(&to_spot('b').fails(), &["which is no quorum"]);
}
