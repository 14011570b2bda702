"""The README's cluster, with every default that the lab can run."""

import pytest
import yaml

from lab import addons, upstream, workloads
from lab.cluster import Cluster, eventually
from lab.conftest import launched
from lab.layout import REGION

VERSION = upstream.KUBERNETES_VERSIONS[-1]
# The chart's own, less SYS_MODULE and SYS_RESOURCE, which instances of the lab lack.
CAPABILITIES = {
    "ciliumAgent": [
        "CHOWN", "KILL", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "SYS_ADMIN", "DAC_OVERRIDE", "FOWNER",
        "SETGID", "SETUID",
    ],
    "cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN"],
}  # fmt: skip


class DefaultCluster(Cluster):
    def __init__(self, label, *flags):
        super().__init__(label, VERSION)
        zones = ",".join(REGION + zone for zone in "abc")
        create = ("create", "cluster", "--zones", zones, "--kubernetes-version", VERSION, *flags)
        cluster, *groups = yaml.safe_load_all(self.kedger(*create, "--dry-run", "-o", "yaml"))
        self.spec = cluster["spec"] | self.lab_settings(VERSION)
        self.groups = {group["metadata"]["name"]: group["spec"] for group in groups}
        # Its proxy, Envoy, is no Go program.
        self.spec["networking"]["cilium"]["enableL7Proxy"] = False
        self.spec["addonValues"] = {"cilium": {"securityContext": {"capabilities": CAPABILITIES}}}
        addons.cilium().offer(self)
        addons.ebs_driver().offer(self)

    def apply(self):
        super().apply()
        addons.trust_charts(self)


@pytest.fixture(scope="module")
def cluster():
    with launched(DefaultCluster("readme", "--control-plane-count=3", "--topology=private")) as it:
        yield it


def await_volume(cluster, name):
    """The EBS volume of a new claim, which a Deployment of the same name mounts at /data."""
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    pod = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}
    container = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    cluster.create(
        workloads.resource("v1", "PersistentVolumeClaim", name, spec=size),
        workloads.deployment(name, 1, "sleep inf & wait", container, pod),
    )
    bound = eventually("a volume", lambda: cluster.get("pvc", name)["spec"].get("volumeName"))
    ids = [cluster.get("persistentvolume", bound)["spec"]["csi"]["volumeHandle"]]
    return cluster.ec2.describe_volumes(VolumeIds=ids)["Volumes"][0]
