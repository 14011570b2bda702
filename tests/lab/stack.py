"""The programs of a cluster at one Kubernetes version, as release files and container images."""

import os
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab import downloads, upstream
from lab.images import (
    ANY_TAG,
    Contents,
    Images,
    digest,
    image,
    iptables,
    libc,
    program_image,
    shell,
    write_archive,
)

# The lab's builds lack the digests that are built into the product. So each is offered under a
# version that has none, and the product pins the mirror's.
ECR_PROVIDER_VERSION = "1.31.0"
HELM_VERSION = f"{downloads.HELM_VERSION}+conda"

# The lab's authority is new in each run, so a test puts it where the authenticator's pod sees it.
AUTHENTICATOR_TRUSTS = "/var/aws-iam-authenticator/lab-authority.crt"

ON_NODES = ("kubelet", "kubeadm", "kubectl")
IN_PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
CONTAINERD = ("containerd", "containerd-shim-runc-v2", "ctr")
ETCD = {"etcd": "server", "etcdctl": "etcdctl", "etcdutl": "etcdutl"}
CNI_PLUGINS = {
    "bridge": "main",
    "host-local": "ipam",
    "loopback": "main",
    "portmap": "meta",
    "ptp": "main",
}

# CoreDNS 1.8 does not know the cache plugin's `disable`.
OLD_COREDNS = b"""#!/bin/sh
sed '/^ *disable /d' "$2" > /dev/shm/Corefile
exec /bin/coredns -conf /dev/shm/Corefile
"""


@dataclass(frozen=True)
class Stack:
    kubernetes: str
    etcd: str
    containerd: str
    runc: str
    cni_plugins: str
    programs: Mapping[str, Path]
    coredns_tag: str
    coredns_image: Path

    def release_files(self) -> Path:
        """A tree with the paths of the publishers' download sites, checksum files included."""
        containerd = f"containerd/containerd/releases/download/v{self.containerd}"
        cni = f"containernetworking/plugins/releases/download/v{self.cni_plugins}"
        ecr = f"binaries/cloud-provider-aws/v{ECR_PROVIDER_VERSION}/linux/amd64"
        etcd = f"etcd-v{self.etcd}-linux-amd64"
        files: dict[str, Path | bytes | Contents] = {
            f"{containerd}/containerd-{self.containerd}-linux-amd64.tar.gz": self._placed(
                "bin", *CONTAINERD
            ),
            f"opencontainers/runc/releases/download/v{self.runc}/runc.amd64": self.programs["runc"],
            f"{cni}/cni-plugins-linux-amd64-v{self.cni_plugins}.tgz": self._placed(
                ".", *CNI_PLUGINS
            ),
            f"etcd-io/etcd/releases/download/v{self.etcd}/{etcd}.tar.gz": self._placed(
                etcd, "etcdctl", "etcdutl"
            ),
            f"helm-v{HELM_VERSION}-linux-amd64.tar.gz": {"linux-amd64/helm": downloads.helm()},
            f"{ecr}/ecr-credential-provider-linux-amd64": b"#!/bin/sh\nexit 1\n",
            **self._placed(f"release/v{self.kubernetes}/bin/linux/amd64", *ON_NODES),
        }

        def build(directory: Path) -> None:
            for name, content in files.items():
                _write_release_file(directory / name, content)

        return downloads.cached("release-files", files, build)

    def images(self) -> Images:
        controller = upstream.CLOUD_CONTROLLER
        found = {
            ("pause", ANY_TAG): image(
                "pause", shell(), "sh", "-c", "trap exit TERM; sleep inf & wait"
            ),
            ("busybox", ANY_TAG): image("busybox", shell(), Cmd=["sh"]),
            ("etcd", f"v{self.etcd}"): image(
                "etcd", {**libc(), **self._placed("usr/local/bin", *ETCD)}
            ),
            ("coredns", self.coredns_tag): self.coredns_image,
            # Earlier releases of kedger ask for other tags.
            ("cloud-controller-manager", ANY_TAG): program_image(
                "/bin/aws-cloud-controller-manager",
                controller.program("cmd/aws-cloud-controller-manager"),
            ),
            ("aws-iam-authenticator", ANY_TAG): program_image(
                "/aws-iam-authenticator",
                upstream.AUTHENTICATOR.program("cmd/aws-iam-authenticator"),
                {"SSL_CERT_FILE": AUTHENTICATOR_TRUSTS},
            ),
        }
        for name in IN_PODS:
            base = iptables() if name == "kube-proxy" else libc()
            contents = {**base, **self._placed("usr/local/bin", name)}
            found[name, f"v{self.kubernetes}"] = image(name, contents)
        return found

    def _placed(self, directory: str, *names: str) -> dict[str, Path]:
        return {f"{directory}/{name}": self.programs[name] for name in names}


def at(version: str) -> Stack:
    return _built(version) if version in upstream.KUBERNETES_VERSIONS else _packaged(version)


def _packaged(version: str) -> Stack:
    """From conda-forge and Debian 13, which take no time to build."""
    debian = downloads.debian() / "programs/usr"
    programs = {
        **{name: downloads.kubernetes(version) / name for name in (*ON_NODES, *IN_PODS)},
        **{name: debian / "bin" / name for name in (*CONTAINERD, *ETCD)},
        **{name: debian / "lib/cni" / name for name in CNI_PLUGINS},
        "runc": debian / "sbin/runc",
    }
    contents = {**shell(), "bin/coredns": downloads.coredns(), "coredns": OLD_COREDNS}
    coredns = image("coredns", contents, "/coredns")
    return Stack(version, "3.5.16", "1.7.24", "1.1.15", "1.1.1", programs, ANY_TAG, coredns)


def _built(version: str) -> Stack:
    kubernetes, plugins = upstream.kubernetes(version), upstream.CNI_PLUGINS
    etcd, coredns = upstream.ETCD[version], upstream.coredns(upstream.COREDNS[version])
    programs = {
        **{name: kubernetes.program(f"cmd/{name}") for name in (*ON_NODES, *IN_PODS)},
        **{name: upstream.CONTAINERD.program(f"cmd/{name}") for name in CONTAINERD},
        **{name: upstream.etcd(part, etcd).program(".") for name, part in ETCD.items()},
        **{name: plugins.program(f"plugins/{kind}/{name}") for name, kind in CNI_PLUGINS.items()},
        "runc": upstream.RUNC.program("."),
    }
    containerd, runc, cni = (
        f"{module.version[1:]}+source" for module in (upstream.CONTAINERD, upstream.RUNC, plugins)
    )
    coredns_image = program_image("/coredns", coredns.program("."))
    return Stack(version, etcd, containerd, runc, cni, programs, coredns.version, coredns_image)


def _write_release_file(file: Path, content: Path | bytes | Contents) -> None:
    """With its checksum, in the file and the format that its publisher uses."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        os.link(content, file)
    elif isinstance(content, bytes):
        file.write_bytes(content)
    else:
        with tarfile.open(file, "w:gz", compresslevel=0) as archive:
            write_archive(archive, content)
    line = f"{digest(file)}  {file.name}\n"
    if file.name == "runc.amd64":
        file.with_name("runc.sha256sum").write_text(f"{'0' * 64}  runc.arm64\n{line}")
    elif file.name.startswith("etcd-"):
        file.with_name("SHA256SUMS").write_text(line)
    elif file.name.endswith(".tar.gz"):
        file.with_name(f"{file.name}.sha256sum").write_text(line)
    else:
        file.with_name(f"{file.name}.sha256").write_text(
            line if file.suffix == ".tgz" else line[:64]
        )
