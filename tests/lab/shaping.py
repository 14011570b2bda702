"""The shared cluster's own files, hooks and settings, which `test_shaping.py` looks for."""

from pathlib import Path

from lab import images
from lab.cluster import BUSYBOX, Cluster
from lab.system import run

AWKWARD = 'it\'s "$(touch /pwned)" `id` \\ %h {{x}} ü'
AUDIT_LOG = "/var/log/audit/kube.log"
AUDIT_POLICY = """\
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, verbs: [create], resources: [{resources: [configmaps]}]}]
"""
EARLY_HOOK = """\
Type=oneshot
ExecStart=/bin/sh -c 'sleep 2; systemctl is-active kubelet.service >/run/kubelet-at-hook; true'
"""


def shape(cluster: Cluster, group: str) -> None:
    """The cluster's settings, and more for one group of workers."""
    policy = "/etc/kubernetes/audit-policy.yaml"
    cluster.spec |= {
        "kubeAPIServer": {"auditLogPath": AUDIT_LOG, "auditPolicyFile": policy},
        "kubeScheduler": {"extraArgs": {"leader-elect-resource-name": "our-scheduler"}},
        "sysctlParameters": ["net.core.somaxconn=1234"],
        "fileAssets": [{"path": policy, "roles": ["ControlPlane"], "content": AUDIT_POLICY}],
        "hooks": [{"name": "early", "before": ["kubelet.service"], "manifest": EARLY_HOOK}],
    }
    cluster.spec["kubelet"] |= {"maxPods": 50, "kubeReserved": {"cpu": "100m"}}
    cluster.spec["kubeControllerManager"]["nodeCIDRMaskSize"] = 25
    cluster.spec["kubeProxy"]["metricsBindAddress"] = "127.0.0.1:10111"
    _publish_package(cluster.mirror / "apt")
    source = f"deb [trusted=yes] {cluster.spec['assets']['fileRepository']}/apt ./\n"
    container = {
        "image": BUSYBOX,
        "command": ["sh", "-c", 'printf %s "$1|$TEXT" >/rootfs/run/from-container', "sh", AWKWARD],
        "environment": {"TEXT": AWKWARD},
    }
    cluster.groups[group] |= {
        "kubelet": {"maxPods": 40},
        "packages": ["greeting"],
        "fileAssets": [
            {"name": "note", "content": AWKWARD, "mode": "0604"},
            {"path": "/etc/apt/sources.list", "content": source},
        ],
        "hooks": [{"execContainer": container}],
        "compressUserData": True,
        "additionalUserData": [
            {
                "name": "own.sh",
                "type": "text/x-shellscript",
                "content": f"#!/bin/sh\ncat >/var/from-script <<'END'\n{AWKWARD}\nEND\n",
            },
            {
                "name": "own.yaml",
                "type": "text/cloud-config",
                "content": "write_files: [{path: /var/from-cloud-config, content: written}]\n",
            },
        ],
    }


def _publish_package(repository: Path) -> None:
    tree, package = repository / "tree", repository / "greeting.deb"
    control = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: x\n"
    (tree / "DEBIAN").mkdir(parents=True)
    (tree / "DEBIAN/control").write_text(control)
    (tree / "greeting").write_text("hello")
    run("dpkg-deb", "--build", "-Zgzip", tree, package)
    facts = f"Size: {package.stat().st_size}\nSHA256: {images.digest(package)}\n"
    (repository / "Packages").write_text(f"{control}Filename: ./{package.name}\n{facts}")
