"""A control plane of three goes on without one member, and loses nothing when all are lost."""

import json

import pytest

from lab import workloads
from lab.cluster import Cluster, eventually


@pytest.fixture(scope="module")
def cluster(launch):
    cluster = Cluster("three", control_planes=3)
    cluster.add_group("nodes", ["a"], 1)
    return launch(cluster)


def write(cluster, name):
    """A balancer needs a moment to notice a lost target, and etcd to choose a leader."""
    note = workloads.resource("v1", "ConfigMap", name, data={"text": name})
    eventually(f"the write of {name}", lambda: cluster.create(note) or True)


def etcd_members(cluster):
    """Ids and peer URLs, once every member answers at the address that it is listed under."""
    instances = cluster.instances("control-plane-*")
    asked = next(iter(instances))
    members = json.loads(cluster.etcdctl(asked, "member list -w json"))["members"]
    for member in members:
        host = f"etcd-{member['name']}.internal.{cluster.name}"
        assert member["peerURLs"] == [f"https://{host}:2380"]
        assert not member.get("isLearner")
        (holder,) = cluster.instances(f"control-plane-{member['name']}").values()
        for instance in instances:
            eventually(
                f"{host} to lead to its instance on {instance}",
                lambda on=instance, host=host, holder=holder: (
                    cluster.on(on, f"getent hosts {host}").split()[0] == holder["PrivateIpAddress"]
                ),
            )
    eventually(
        "all members to be healthy",
        lambda: cluster.etcdctl(asked, "endpoint health --cluster 2>&1"),
    )
    return {member["name"]: member["ID"] for member in members}


def test_writes_go_on_without_one_member_and_it_returns_as_itself(cluster):
    members = etcd_members(cluster)
    assert sorted(members) == ["a", "b", "c"]
    launching = {
        "AutoScalingGroupName": cluster.scaling_group("control-plane-a")["AutoScalingGroupName"],
        "ScalingProcesses": ["Launch"],
    }
    cluster.autoscaling.suspend_processes(**launching)
    cluster.terminate(*cluster.instances("control-plane-a"))

    names = [f"meanwhile-{number}" for number in range(5)]
    for name in names:
        write(cluster, name)
    assert not cluster.instances("control-plane-a")

    cluster.autoscaling.resume_processes(**launching)
    cluster.validate()
    assert etcd_members(cluster) == members
    (returned,) = cluster.instances("control-plane-a")
    its_own_copy = "get --consistency=s --keys-only --prefix /registry/configmaps/default/meanwhile"
    assert [
        key.rpartition("/")[2] for key in cluster.etcdctl(returned, its_own_copy).split()
    ] == names


def test_nothing_is_lost_with_all_three(cluster):
    members = etcd_members(cluster)
    write(cluster, "last-words")

    def objects():
        items = cluster.get("configmaps,secrets,serviceaccounts", "--all-namespaces")["items"]
        return {item["metadata"]["uid"] for item in items}

    before = objects()
    lost = cluster.instances("control-plane-*")
    cluster.terminate(*lost)
    cluster.validate()

    assert not lost.keys() & cluster.instances()
    assert objects() >= before
    assert cluster.get("configmap", "last-words")["data"] == {"text": "last-words"}
    assert etcd_members(cluster) == members
    cluster.create(workloads.idle("afterwards"))
    workloads.await_ready(cluster, "afterwards")
