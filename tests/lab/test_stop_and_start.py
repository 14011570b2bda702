"""A cluster is relabelled in place, stopped and started."""

import os
import signal

import pytest

from lab import workloads
from lab.cluster import Cluster, eventually
from lab.layout import INSTANCES

ROLE_LABEL = "node-role.kubernetes.io/web"


@pytest.fixture(scope="module")
def cluster(launch):
    cluster = Cluster("stopping")
    cluster.add_group("nodes", ["a"], 1, nodeLabels={"tier": "1", "old": "yes"})
    cluster.groups["nodes"]["maxSize"] = 3
    launch(cluster)
    return cluster


def test_labels_and_taints_are_patched_and_outlast_a_reboot(cluster):
    def assert_patched():
        node = cluster.nodes()[worker]
        labels = node["metadata"]["labels"]
        assert [labels.get(key) for key in ("tier", "old", ROLE_LABEL, "theirs")] == [
            "2",
            None,
            "",
            "kept",
        ]
        assert {taint["key"] for taint in node["spec"]["taints"]} == {"spare", "theirs"}
        assert "No rolling-update required" in cluster.kedger("rolling-update", "cluster")

    def boot_id():
        return cluster.nodes()[worker]["status"]["nodeInfo"]["bootID"]

    (worker,) = cluster.instances("nodes")
    cluster.kubectl("label", "node", worker, "theirs=kept")
    cluster.kubectl("taint", "node", worker, "theirs:PreferNoSchedule")
    cluster.groups["nodes"].update(
        nodeLabels={"tier": "2", ROLE_LABEL: ""}, taints=["spare=yes:PreferNoSchedule"]
    )
    cluster.store()
    assert "1 of 1 instance will be patched" in cluster.kedger("update", "cluster")
    cluster.apply()
    assert_patched()

    before = boot_id()
    os.kill(int((INSTANCES / worker / "pid").read_text()), signal.SIGKILL)
    eventually("the node to boot again", lambda: boot_id() != before)
    cluster.validate()
    eventually("its boot to end", lambda: len(cluster.nodes()[worker]["spec"]["taints"]) == 2)
    assert_patched()
    cluster.kedger("update", "cluster", "--detailed-exitcode")


def test_a_stop_that_is_killed_and_a_start_lose_nothing(cluster):
    def is_draining():
        return any("unschedulable" in node["spec"] for node in cluster.nodes().values())

    group = cluster.scaling_group("nodes")["AutoScalingGroupName"]
    cluster.autoscaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=2)
    cluster.create(*workloads.web("web", 2), workloads.budget("web", maxUnavailable=0))
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=word=medlar")
    cluster.validate()
    workloads.await_ready(cluster, "web")
    secret = cluster.get("secret", "kept")
    old_pods = {pod["metadata"]["uid"] for pod in cluster.get("pods")["items"]}

    with cluster.start_kedger("stop", "cluster", "--yes") as stop:
        try:
            eventually("the drain", lambda: stop.poll() is not None or is_draining())
            assert stop.poll() is None
        finally:
            stop.kill()
    cluster.kedger("unlock", "cluster", "--yes")
    cluster.kedger("stop", "cluster", "--yes")
    assert "before-stop" in {backup["reason"] for backup in cluster.backups()}
    cluster.kedger("update", "cluster", "--yes", "--create-kube-config=false")
    assert cluster.instances() == {}

    # kubectl goes on with the kubeconfig from before the stop.
    cluster.kedger("start", "cluster", "--yes")
    assert cluster.get("secret", "kept") == secret
    assert len(cluster.instances("nodes")) == 2
    assert cluster.nodes().keys() == cluster.instances().keys()
    assert not is_draining()
    workloads.await_ready(cluster, "web")
    assert not old_pods & {pod["metadata"]["uid"] for pod in cluster.get("pods")["items"]}
    cluster.kedger("update", "cluster", "--detailed-exitcode")
