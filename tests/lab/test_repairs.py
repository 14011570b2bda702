"""A control plane is mended, spread over a third zone and shrunk, and loses no write."""

import json

import pytest

from lab import workloads
from lab.cluster import Cluster, eventually
from lab.layout import REGION
from lab.machine import VOLUMES
from lab.writing import writing


@pytest.fixture(scope="module")
def cluster(launch):
    """Three members in two zones."""
    cluster = Cluster("repairs")
    cluster.add_group("nodes", ["a"], 1)
    for member in "bc":
        cluster.add_control_plane(member)
    cluster.groups["control-plane-c"]["subnets"] = ["a"]
    launch(cluster)
    cluster.create(workloads.resource("v1", "ConfigMap", "from-the-start"))
    return cluster


def instance_of(cluster, member):
    (instance,) = cluster.instances(f"control-plane-{member}")
    return instance


def member_ids(cluster):
    listed = json.loads(cluster.etcdctl(instance_of(cluster, "a"), "member list -w json"))
    assert not any(member.get("isLearner") for member in listed["members"])
    return {member["name"]: member["ID"] for member in listed["members"]}


def volumes(cluster):
    """By member, each of which must have just one."""
    names = {"Name": "tag:Name", "Values": [f"*.etcd-main.{cluster.name}"]}
    found = cluster.ec2.describe_volumes(Filters=[names])["Volumes"]
    by_member = {
        tag["Value"].partition(".")[0]: volume
        for volume in found
        for tag in volume["Tags"]
        if tag["Key"] == "Name"
    }
    assert len(by_member) == len(found)
    return by_member


def has_the_data(cluster, member):
    key = "/registry/configmaps/default/from-the-start"
    own_copy = f"get --consistency=s --keys-only {key}"
    return key in cluster.etcdctl(instance_of(cluster, member), own_copy)


def once_allowed(cluster, *command):
    """The load balancer takes a while to see that a member serves."""
    eventually("the preview", lambda: cluster.kedger(*command))
    return (*command, "--yes")


def kill_when(cluster, command, what, condition):
    running = cluster.start_kedger(*command)
    try:
        eventually(what, lambda: running.poll() is not None or condition())
        assert running.poll() is None
    finally:
        running.kill()
        running.wait()


def assert_settled(cluster):
    cluster.validate()
    assert "unfinished" not in cluster.kedger("update", "cluster", "--detailed-exitcode")


def test_a_damaged_volume_is_replaced(cluster):
    ids, damaged = member_ids(cluster), volumes(cluster)["b"]["VolumeId"]
    group = {
        "AutoScalingGroupName": cluster.scaling_group("control-plane-b")["AutoScalingGroupName"]
    }
    cluster.autoscaling.suspend_processes(**group, ScalingProcesses=["Launch"])
    cluster.terminate(instance_of(cluster, "b"))
    with (VOLUMES / damaged).open("r+b") as disk:
        disk.write(bytes(4096))
    cluster.autoscaling.resume_processes(**group, ScalingProcesses=["Launch"])
    (stuck,) = eventually("a replacement", lambda: cluster.instances("control-plane-b"))
    eventually("a refusal", lambda: "will not be formatted" in cluster.console(stuck))
    command = once_allowed(cluster, "replace", "volume", "b")
    assert "no quorum" in cluster.kedger("replace", "volume", "c", "--yes", status=1)

    with writing(cluster, "replacing"):
        cluster.kedger(*command)

    assert volumes(cluster)["b"]["VolumeId"] != damaged
    assert {name for name, id_ in member_ids(cluster).items() if id_ != ids[name]} == {"b"}
    assert has_the_data(cluster, "b")
    assert_settled(cluster)


def test_a_member_moves_to_a_third_zone_though_the_command_is_killed(cluster):
    old = instance_of(cluster, "c")
    command = once_allowed(cluster, "move", "member", "c", "--zone", f"{REGION}c")

    with writing(cluster, "moving"):
        kill_when(cluster, command, "its instance to end", lambda: old not in cluster.instances())
        cluster.kedger(*command)

    zones = {member: volume["AvailabilityZone"] for member, volume in volumes(cluster).items()}
    assert zones == {member: REGION + member for member in "abc"}
    assert sorted(member_ids(cluster)) == ["a", "b", "c"]
    assert has_the_data(cluster, "c")
    assert_settled(cluster)


def test_five_shrink_to_three(cluster):
    ids = member_ids(cluster)
    cluster.groups["control-plane-c"]["subnets"] = ["c"]
    for member, zone in zip("de", "ab", strict=True):
        cluster.add_control_plane(member)
        cluster.groups[f"control-plane-{member}"]["subnets"] = [zone]
    cluster.apply()
    cluster.validate()
    assert len(member_ids(cluster)) == 5

    with writing(cluster, "to-three"):
        cluster.kedger(*once_allowed(cluster, "delete", "members", "d", "e"))

    assert member_ids(cluster) == ids
    assert sorted(volumes(cluster)) == ["a", "b", "c"]
    assert len(cluster.instances("control-plane-*")) == 3
    assert_settled(cluster)


def test_three_shrink_to_one_though_the_leader_leaves_and_the_command_is_killed(cluster):
    ids, survivor = member_ids(cluster), instance_of(cluster, "a")
    everyone = ",".join(f"https://etcd-{member}.internal.{cluster.name}:2379" for member in "abc")
    libraries = ". /opt/kedger/lib/common.sh; . /opt/kedger/lib/etcd.sh"
    cluster.on(survivor, f"{libraries}; ENDPOINTS={everyone} etcd_ctl move-leader {ids['c']:x}")
    command = once_allowed(cluster, "delete", "members", "b", "c")

    with writing(cluster, "to-one"):
        kill_when(cluster, command, "the first removal", lambda: len(member_ids(cluster)) < 3)
        cluster.kedger(*command)

    assert member_ids(cluster) == {"a": ids["a"]}
    assert list(volumes(cluster)) == ["a"]
    assert list(cluster.instances("control-plane-*")) == [survivor]
    assert_settled(cluster)

    # It needs none of the others to start again.
    cluster.terminate(survivor)
    cluster.validate()
    assert has_the_data(cluster, "a")


def test_the_only_member_is_restored_beside_its_damaged_volume(cluster):
    backup, damaged = cluster.back_up(), volumes(cluster)["a"]["VolumeId"]

    cluster.kedger("restore", "cluster", "--backup", backup, "--replace-volume", damaged, "--yes")

    cluster.validate()
    assert has_the_data(cluster, "a")
    (kept,) = cluster.ec2.describe_volumes(VolumeIds=[damaged])["Volumes"]
    assert kept["State"] == "available"
