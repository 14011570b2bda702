"""A cluster of an earlier kedger is taken over, under a client that writes all the while."""

import json
import os

import pytest

from lab.cluster import Cluster
from lab.writing import writing

RELEASE = os.environ.get("KEDGER_LAB_RELEASE")
pytestmark = pytest.mark.skipif(not RELEASE, reason="KEDGER_LAB_RELEASE names no earlier binary")


@pytest.fixture(scope="module")
def cluster(launch):
    cluster = Cluster("released")
    for zone in "bc":
        cluster.add_control_plane(zone)
    cluster.add_group("nodes", ["a"], 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEDGER_BIN", RELEASE)
        launch(cluster)
    return cluster


def test_old_and_new_nodes_work_together_at_every_step(cluster):
    old = cluster.instances()
    with writing(cluster, "upgrade"):
        cluster.apply()
        cluster.validate()
        # An old control plane admits a new worker.
        cluster.kedger("rolling-update", "cluster", "--yes", "--role=node")
        cluster.kedger("rolling-update", "cluster", "--yes", "--ig=control-plane-a")
        cluster.validate()
        # Without the API, old and new members alike are believed by their marks.
        blind = cluster.kedger("rolling-update", "cluster", "--yes", "--cloudonly")
        assert "which is no quorum" in blind
    assert not old.keys() & cluster.instances()
    cluster.kedger("update", "cluster", "--strict", "--detailed-exitcode")


def test_a_renamed_control_plane_group_takes_its_member_over(cluster):
    def member_ids():
        (asked,) = cluster.instances("control-plane-a")
        members = json.loads(cluster.etcdctl(asked, "member list -w json"))["members"]
        return {member["name"]: member["ID"] for member in members}

    before = member_ids()
    cluster.groups["renamed"] = cluster.groups.pop("control-plane-c")
    cluster.spec["etcdClusters"][0]["etcdMembers"][2]["instanceGroup"] = "renamed"
    with writing(cluster, "rename"):
        manifest = str(cluster.write_manifest())
        assert "Backed etcd up" in cluster.kedger(
            "update", "cluster", "-f", manifest, "--prune", "--yes"
        )
    assert not cluster.instances("control-plane-c")
    assert member_ids() == before
