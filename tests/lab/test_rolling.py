"""Rolling updates of a live cluster: nothing is lost and no request fails."""

import contextlib

import pytest

from lab import workloads
from lab.cluster import NEW_VERSION, OLD_VERSION, Cluster, eventually

ROLL = ("rolling-update", "cluster")


@pytest.fixture(scope="module")
def cluster(launch):
    cluster = Cluster("rolling", version=OLD_VERSION)
    cluster.add_group("nodes", ["a", "b"], 2)
    launch(cluster)
    cluster.create(*workloads.web("web", 2), workloads.budget("web", minAvailable=1))
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=word=medlar")
    workloads.await_ready(cluster, "web")
    return cluster


@contextlib.contextmanager
def undisturbed(cluster):
    """Every instance is replaced meanwhile, every object survives, and no request fails."""

    def objects():
        kinds = "deployments,daemonsets,services,secrets,configmaps,serviceaccounts,pdb"
        items = cluster.get(kinds, "--all-namespaces")["items"]
        return {(item["kind"], item["metadata"]["name"], item["metadata"]["uid"]) for item in items}

    before, old_instances = objects(), cluster.instances()
    with workloads.calling(cluster, "web") as outcomes:
        yield
    assert [outcome for outcome in outcomes if outcome != "ok"] == []
    assert before - objects() == set()
    assert not old_instances.keys() & cluster.instances()
    assert_at_rest(cluster)


def assert_at_rest(cluster):
    """No orphaned instance or Node, stray taint or cordon, or changed size."""
    cluster.validate()
    group, workers = cluster.scaling_group("nodes"), cluster.instances("nodes")
    assert (group["MinSize"], group["DesiredCapacity"], group["MaxSize"]) == (2, 2, 2)
    assert {member["InstanceId"] for member in group["Instances"]} == workers.keys()
    nodes = cluster.nodes()
    assert nodes.keys() == cluster.instances().keys()
    for worker in workers:
        assert not nodes[worker]["spec"].keys() & {"taints", "unschedulable"}
        labels = nodes[worker]["metadata"]["labels"]
        assert "node.kubernetes.io/exclude-from-external-load-balancers" not in labels


def kill_a_roll_at(cluster, moment, has_come):
    with cluster.start_kedger(*ROLL, "--yes", "--role=node") as roll:
        try:
            eventually(moment, lambda: roll.poll() is not None or has_come())
            assert roll.poll() is None
        finally:
            roll.kill()
    cluster.kedger("unlock", "cluster", "--yes")


def test_switching_to_ip_names_with_a_roll_that_is_killed_twice(cluster):
    def is_draining():
        return any("unschedulable" in node["spec"] for node in cluster.nodes().values())

    assert all(node["metadata"]["name"] == name for name, node in cluster.nodes().items())
    old = cluster.instances("nodes")
    for subnet in cluster.spec["subnets"]:
        subnet["hostnameType"] = "ip-name"
    with undisturbed(cluster):
        cluster.apply()
        assert "resource-name -> ip-name" in cluster.kedger(*ROLL)
        # Workers first, so that a control plane of the old kind admits a node of the new.
        kill_a_roll_at(cluster, "the surge", lambda: cluster.instances("nodes").keys() - old)
        kill_a_roll_at(cluster, "a drain", is_draining)
        cluster.kedger(*ROLL, "--yes")

    assert "before-roll" in cluster.kedger("get", "backups")
    names = {name: node["metadata"]["name"] for name, node in cluster.nodes().items()}
    assert names == {name: each["PrivateDnsName"] for name, each in cluster.instances().items()}
    assert all(name.startswith("ip-") for name in names.values())


def test_upgrading_to_the_next_minor(cluster):
    def versions():
        kubelets = {
            node["status"]["nodeInfo"]["kubeletVersion"] for node in cluster.nodes().values()
        }
        pods = cluster.get("pods", "--namespace=kube-system")["items"]
        images = [pod["spec"]["containers"][0]["image"].rpartition("/")[2] for pod in pods]
        following = [image for image in images if image.startswith("kube-")]
        return kubelets | {image.partition(":")[2] for image in following}

    assert versions() == {f"v{OLD_VERSION}"}
    cluster.offer(NEW_VERSION)
    cluster.spec["kubernetesVersion"] = NEW_VERSION
    with undisturbed(cluster):
        cluster.kedger("upgrade", "cluster", "--kubernetes-version", NEW_VERSION, "--yes")
        cluster.kedger("reconcile", "cluster", "--yes")
    eventually("every component to follow", lambda: versions() == {f"v{NEW_VERSION}"})


def test_a_blocking_budget_stops_the_roll_with_the_instance_alive(cluster):
    cluster.create(workloads.idle("stubborn"), workloads.budget("stubborn", maxUnavailable=0))
    workloads.await_ready(cluster, "stubborn")
    eventually(
        "the budget's status", lambda: cluster.get("pdb", "stubborn")["status"]["currentHealthy"]
    )
    (pod,) = cluster.get("pods", "--selector=app=stubborn")["items"]
    node = pod["spec"]["nodeName"]
    cluster.kubectl("annotate", "node", node, "kops.k8s.io/needs-update=")
    before = cluster.instances()

    assert "default/stubborn" in cluster.kedger(*ROLL)
    output = cluster.kedger(*ROLL, "--yes", "--drain-timeout=10s", status=1)

    assert pod["metadata"]["name"] in output
    assert "default/stubborn" in output.replace(pod["metadata"]["name"], "")
    assert before.keys() <= cluster.instances().keys()
    assert "deletionTimestamp" not in cluster.get("pod", pod["metadata"]["name"])["metadata"]
    cluster.kedger(*ROLL, "--abort", "--yes")
    assert_at_rest(cluster)
    assert cluster.get("pod", pod["metadata"]["name"])["status"]["phase"] == "Running"
