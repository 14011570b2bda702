"""The README's cluster runs on the default versions, Cilium and the EBS driver."""

import pytest

from lab import addons, stack, workloads
from lab.cgroups import has_cgroup_v2
from lab.cluster import CommandFailed, eventually
from lab.layout import REGION
from lab.real.conftest import VERSION, await_volume


def in_zone(zone):
    return {"nodeSelector": {"topology.kubernetes.io/zone": REGION + zone}}


def fetch(cluster, caller, url):
    wget = ("wget", "-q", "-T", "4", "-O", "-", url)
    return cluster.kubectl("exec", f"deployment/{caller}", "--", *wget).strip()


def pod_of(cluster, app):
    (pod,) = cluster.get("pods", f"--selector=app={app}")["items"]
    return pod


@pytest.fixture(scope="module")
def far(cluster):
    """A web server in one zone, and the callers `friend` and `stranger` in the others."""
    pods, service = workloads.web("far", 1, **in_zone("a"))
    (container,) = pods["spec"]["template"]["spec"]["containers"]
    container["ports"] = [{"containerPort": 8080, "hostPort": 8099}]
    callers = workloads.idle("friend", **in_zone("b")), workloads.idle("stranger", **in_zone("c"))
    cluster.create(pods, service, *callers)
    workloads.await_ready(cluster, "far", "friend", "stranger")
    return pod_of(cluster, "far")


def test_every_node_runs_the_default_programs(cluster):
    nodes, programs = cluster.nodes(), stack.at(VERSION)
    assert len(nodes) == 6
    for node in nodes.values():
        info = node["status"]["nodeInfo"]
        assert info["kubeletVersion"] == f"v{VERSION}"
        assert info["containerRuntimeVersion"] == "containerd://2.3.6"
    member = next(iter(cluster.instances("control-plane-*")))
    assert cluster.etcdctl(member, "endpoint status --cluster").count(f", {programs.etcd},") == 3
    deprecated = cluster.on(member, "ctr deprecations list").splitlines()[1:]
    assert [line for line in deprecated if "cgroup-v1" not in line] == []


def test_pods_on_different_nodes_talk_by_address_and_by_name(cluster, far):
    for url in (f"http://{far['status']['podIP']}:8080", "http://far"):
        answer = eventually(url, lambda url=url: fetch(cluster, "friend", url))
        assert answer == far["spec"]["nodeName"]


def test_a_host_port_leads_to_its_pod(cluster, far):
    (other,) = cluster.instances(f"nodes-{REGION}b")
    url = f"http://{far['status']['hostIP']}:8099"
    assert cluster.on(other, f"curl -fsS -m 20 {url}").strip() == far["spec"]["nodeName"]


def test_a_network_policy_blocks_whom_it_does_not_name(cluster, far):
    def is_blocked(caller):
        try:
            return not fetch(cluster, caller, f"http://{far['status']['podIP']}:8080")
        except CommandFailed as failure:
            return "timed out" in str(failure)

    eventually("an answer for everyone", lambda: not is_blocked("stranger"))
    friends = {"from": [{"podSelector": {"matchLabels": {"app": "friend"}}}]}
    spec = {"podSelector": {"matchLabels": {"app": "far"}}, "ingress": [friends]}
    cluster.create(workloads.resource("networking.k8s.io/v1", "NetworkPolicy", "far", spec=spec))
    eventually("the stranger to be shut out", lambda: is_blocked("stranger"))
    assert fetch(cluster, "friend", "http://far") == far["spec"]["nodeName"]
    cluster.kubectl("delete", "networkpolicy", "far")


def test_the_overlay_does_not_lead_to_etcd(cluster, far):
    member = next(iter(cluster.instances("control-plane-*")))
    # Packets for this address come through the tunnel, which the security group lets in.
    address = cluster.on(member, "ip -4 -o address show cilium_host").split()[3].partition("/")[0]
    connect = f"nc -w 3 {address} $port </dev/null"
    script = f"for port in 443 2379 2380; do {connect} && echo $port; done; true"
    reached = cluster.kubectl("exec", "deployment/friend", "--", "sh", "-c", script)
    assert reached.split() == ["443"]


def test_a_pod_is_held_to_its_limits(cluster):
    limits = {"resources": {"limits": {"cpu": "250m", "memory": "32Mi"}}}
    anywhere = {"tolerations": [{"operator": "Exists"}]}
    cluster.create(workloads.deployment("limited", 1, "sleep inf & wait", limits, anywhere))
    workloads.await_ready(cluster, "limited")

    def inside(script):
        return cluster.kubectl("exec", "deployment/limited", "--", "sh", "-c", script)

    quota = "cpu.max" if has_cgroup_v2() else "cpu/cpu.cfs_quota_us"
    assert inside(f"cat /sys/fs/cgroup/{quota}").split()[0] == "25000"
    fill = "dd if=/dev/zero of=/dev/null count=1 bs="
    inside(f"{fill}8M")
    with pytest.raises(CommandFailed, match="exited with 137"):
        inside(f"{fill}64M")
    cluster.kubectl("delete", "deployment", "limited")


def test_a_claim_gets_an_encrypted_volume(cluster):
    made = await_volume(cluster, "keeper")
    assert (made["VolumeType"], made["Encrypted"]) == ("gp3", True)
    assert "kedger.io/cluster-id" in {tag["Key"] for tag in made["Tags"]}
    if not addons.handed("csi-attacher"):
        pytest.skip("attaching needs csi-attacher in KEDGER_LAB_PROGRAMS")
    workloads.await_ready(cluster, "keeper")
    mounts = cluster.kubectl("exec", "deployment/keeper", "--", "cat", "/proc/mounts")
    assert " /data ext4 " in mounts
