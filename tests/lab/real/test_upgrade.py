"""Three members go from Kubernetes 1.36 and etcd 3.6 to 1.37 and 3.7 without losing a write."""

import json

from lab import upstream
from lab.cluster import Cluster, eventually
from lab.writing import writing

OLD, NEW = upstream.KUBERNETES_VERSIONS


def assert_runs(cluster, version):
    def images():
        pods = cluster.get("pods", "--namespace=kube-system")["items"]
        return {
            each["image"].rpartition("/")[2] for pod in pods for each in pod["spec"]["containers"]
        }

    parts = ("apiserver", "controller-manager", "scheduler", "proxy")
    wanted = {f"kube-{part}:v{version}" for part in parts} | {
        f"etcd:v{upstream.ETCD[version]}",
        f"coredns:v{upstream.COREDNS[version]}",
        f"cloud-controller-manager:{upstream.CLOUD_CONTROLLER.version}",
    }
    eventually(f"the images {wanted}", lambda: images() == wanted)
    kubelets = {node["status"]["nodeInfo"]["kubeletVersion"] for node in cluster.nodes().values()}
    assert kubelets == {f"v{version}"}
    (member,) = cluster.instances("control-plane-a")
    statuses = json.loads(cluster.etcdctl(member, "endpoint status --cluster -w json"))
    storage = upstream.ETCD[version].rpartition(".")[0] + ".0"
    assert [status["Status"]["storageVersion"] for status in statuses] == [storage] * 3


def test_an_upgrade_under_a_client_that_writes(launch):
    cluster = Cluster("upgraded", OLD)
    for zone in "bc":
        cluster.add_control_plane(zone)
    cluster.add_group("nodes", ["a"], 1)
    launch(cluster)
    assert_runs(cluster, OLD)

    cluster.offer(NEW)
    cluster.spec["kubernetesVersion"] = NEW
    del cluster.spec["etcdClusters"][0]["version"]
    cluster.store()
    with writing(cluster, "upgrade"):
        cluster.kedger("reconcile", "cluster", "--yes")
    assert_runs(cluster, NEW)
    cluster.kedger("update", "cluster", "--detailed-exitcode")
    assert cluster.back_up()
