"""What `shaping.py` put in the spec has its effect on the nodes that it is meant for."""

from lab import workloads
from lab.cluster import eventually
from lab.shaping import AUDIT_LOG, AWKWARD


def test_components_run_with_their_settings(cluster):
    (control_plane,) = cluster.instances("control-plane-a")
    nodes = cluster.nodes().values()
    assert {
        node["metadata"]["labels"]["kops.k8s.io/instancegroup"]: node["status"]["capacity"]["pods"]
        for node in nodes
    } == {"control-plane-a": "110", "by-id": "40", "by-ip": "50"}
    assert {node["spec"]["podCIDR"].partition("/")[2] for node in nodes} == {"25"}
    assert cluster.get("lease", "our-scheduler", "--namespace=kube-system")["spec"][
        "holderIdentity"
    ]
    assert cluster.on(control_plane, "curl -fsS 127.0.0.1:10111/proxyMode") == "iptables"

    cluster.create(workloads.resource("v1", "ConfigMap", "audited"))
    eventually("the audit log", lambda: cluster.on(control_plane, f"grep audited {AUDIT_LOG}"))


def test_the_clusters_hook_and_sysctl_reach_every_node_and_a_file_only_its_role(cluster):
    script = "cat /run/kubelet-at-hook /proc/sys/net/core/somaxconn; ls /etc/kubernetes"
    for instance in cluster.instances():
        kubelet, backlog, *files = cluster.on(instance, script).split()
        assert (kubelet, backlog) == ("inactive", "1234")
        is_control_plane = instance in cluster.instances("control-plane-a")
        assert ("audit-policy.yaml" in files) == is_control_plane


def test_a_group_gets_its_own_files_packages_hooks_and_user_data(cluster):
    (shaped,), (other,) = cluster.instances("by-id"), cluster.instances("by-ip")
    wanted = {
        "/srv/kubernetes/assets/note": AWKWARD,
        "/greeting": "hello",
        "/run/from-container": f"{AWKWARD}|{AWKWARD}",
        "/var/from-script": f"{AWKWARD}\n",
        "/var/from-cloud-config": "written",
    }
    for path, text in wanted.items():
        assert eventually(path, lambda path=path: cluster.on(shaped, f"cat {path}")) == text
    assert cluster.on(shaped, "stat -c %a /srv/kubernetes/assets/note; test ! -e /pwned") == "604\n"
    assert cluster.on(other, f"ls {' '.join(wanted)} || true") == ""
