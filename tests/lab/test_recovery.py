"""A running cluster outlives its state, and is deleted when the copy has gone too."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import workloads
from lab.account import client
from lab.cluster import Cluster, CommandFailed
from lab.conftest import running

ENVIRONMENTS = Path(__file__).parents[2] / "docs/environments"


def test_a_cluster_is_recovered_and_then_deleted_by_its_tags(monkeypatch, tmp_path):
    state = tmp_path / "state"
    monkeypatch.setenv("KEDGER_STATE_STORE", str(state))
    cluster = Cluster("lost")
    cluster.add_group("nodes", ["a"], 1)
    running.append(cluster)
    cluster.apply()
    cluster.validate()
    cluster.kubectl("create", "secret", "generic", "before", "--from-literal=key=value")
    first = cluster.instances()
    (vpc,) = {instance["VpcId"] for instance in first.values()}

    shutil.rmtree(state)
    (listed,) = json.loads(cluster.kedger("get", "clusters", cluster.name, "--live", "-o", "json"))
    assert (listed["stored"], listed["instances"]) == (False, 2)
    cluster.kedger("recover", "cluster", "--yes")
    cluster.kedger("update", "cluster", "--detailed-exitcode")
    assert "No rolling-update required" in cluster.kedger("rolling-update", "cluster")

    cluster.resize("nodes", 2)
    cluster.apply()
    cluster.validate()
    assert cluster.nodes().keys() > first.keys()
    assert cluster.get("secret", "before")["data"] == {"key": "dmFsdWU="}

    libraries = ". /opt/kedger/lib/store.sh; . /opt/kedger/lib/aws.sh"
    for node in first:
        assert "api-dns-name" in cluster.on(node, f"{libraries}; s3_get config/discovery")
        with pytest.raises(CommandFailed, match="AccessDenied"):
            cluster.on(node, f"{libraries}; s3_get state.json")

    pods, service = workloads.web("web", 1)
    service["spec"]["type"] = "LoadBalancer"
    cluster.create(pods, service)
    workloads.await_balancer(cluster, "service", "web")
    assert cluster.new_denials() == []

    shutil.rmtree(state)
    bucket, _, key = listed["copy"]["url"].removeprefix("s3://").partition("/")
    client("s3").delete_object(Bucket=bucket, Key=key)
    cluster.kedger("delete", "cluster", "--external", "--yes")
    running.remove(cluster)
    assert not cluster.instances()
    # It could not go with the Service's balancer or security group in it.
    assert vpc not in {each["VpcId"] for each in cluster.ec2.describe_vpcs()["Vpcs"]}
    assert bucket not in {each["Name"] for each in client("s3").list_buckets()["Buckets"]}


@pytest.mark.parametrize("name", ["staging", "production"])
def test_kustomize_builds_the_manuals_environments(name, tmp_path):
    built = tmp_path / "built.yaml"
    built.write_bytes(subprocess.check_output(["kubectl", "kustomize", ENVIRONMENTS / name]))
    assert f"{name}.example.com is valid" in Cluster("built").kedger("check", "-f", str(built))
