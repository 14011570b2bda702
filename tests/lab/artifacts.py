"""Release files and container images, put together from the downloaded programs."""

import hashlib
import io
import json
import os
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path

from lab import downloads
from lab.layout import INSTANCE_ENVIRONMENT, SOURCE
from lab.system import run

# The versions in Debian 13. None has a digest built into the product, so it pins the mirror's.
CONTAINERD_VERSION = "1.7.24"
RUNC_VERSION = "1.1.15"
CNI_VERSION = "1.1.1"
ETCD_VERSION = "3.5.16"
ECR_PROVIDER_VERSION = "1.31.0"
# conda-forge's build, which does not have the digest of the release.
HELM_VERSION = f"{downloads.HELM_VERSION}+conda"

ANY_TAG = "*"
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"

# A Path is copied, bytes become an executable file, and a str is the target of a link.
Contents = Mapping[str, Path | bytes | str]

# CoreDNS 1.8 does not know the cache plugin's `disable`.
COREDNS = b"""#!/bin/sh
sed '/^ *disable /d' "$2" > /dev/shm/Corefile
exec /bin/coredns -conf /dev/shm/Corefile
"""


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_archive(archive: tarfile.TarFile, contents: Contents) -> None:
    for name, content in contents.items():
        entry = tarfile.TarInfo(name)
        entry.mode = 0o755
        if isinstance(content, Path):
            archive.add(content.resolve(), name)
        elif isinstance(content, bytes):
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        else:
            entry.type, entry.linkname = tarfile.SYMTYPE, content
            archive.addfile(entry)


def release_files() -> Path:
    """A tree with the paths of the publishers' download sites, checksum files included."""
    programs = downloads.debian() / "programs/usr"
    containerd = f"containerd/containerd/releases/download/v{CONTAINERD_VERSION}"
    runc = f"opencontainers/runc/releases/download/v{RUNC_VERSION}"
    cni = f"containernetworking/plugins/releases/download/v{CNI_VERSION}"
    ecr = f"binaries/cloud-provider-aws/v{ECR_PROVIDER_VERSION}/linux/amd64"
    etcd = f"etcd-v{ETCD_VERSION}-linux-amd64"
    files: dict[str, Path | bytes | Contents] = {
        f"{containerd}/containerd-{CONTAINERD_VERSION}-linux-amd64.tar.gz": {
            f"bin/{name}": programs / "bin" / name
            for name in ("containerd", "containerd-shim-runc-v2", "ctr")
        },
        f"{runc}/runc.amd64": programs / "sbin/runc",
        f"{cni}/cni-plugins-linux-amd64-v{CNI_VERSION}.tgz": {
            f"./{name}": programs / "lib/cni" / name
            for name in ("bridge", "host-local", "loopback", "portmap", "ptp")
        },
        f"etcd-io/etcd/releases/download/v{ETCD_VERSION}/{etcd}.tar.gz": {
            f"{etcd}/{name}": programs / "bin" / name for name in ("etcdctl", "etcdutl")
        },
        f"helm-v{HELM_VERSION}-linux-amd64.tar.gz": {"linux-amd64/helm": downloads.helm()},
        f"{ecr}/ecr-credential-provider-linux-amd64": b"#!/bin/sh\nexit 1\n",
    }
    for version in downloads.KUBERNETES_VERSIONS:
        for name in ("kubelet", "kubeadm", "kubectl"):
            files[f"release/v{version}/bin/linux/amd64/{name}"] = (
                downloads.kubernetes(version) / name
            )

    def build(directory: Path) -> None:
        for name, content in files.items():
            file = directory / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                os.link(content, file)
            elif isinstance(content, bytes):
                file.write_bytes(content)
            else:
                with tarfile.open(file, "w:gz", compresslevel=0) as archive:
                    write_archive(archive, content)
            _write_checksum(file)

    return downloads.cached("release-files", files, build)


def _write_checksum(file: Path) -> None:
    """In the file and the format that its publisher uses."""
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


def images() -> dict[tuple[str, str], Path]:
    """By name and tag, directories that hold `manifest` and the blobs."""
    root, programs = downloads.debian() / "root", downloads.debian() / "programs/usr/bin"
    applets = run(programs / "busybox", "--list").split()
    shell: Contents = {f"bin/{name}": "busybox" for name in applets} | {
        "bin/busybox": programs / "busybox"
    }
    libc = _libraries(root, "/usr/bin/true")
    etcd = {f"usr/local/bin/{name}": programs / name for name in ("etcd", "etcdctl", "etcdutl")}
    etcd_image = _image("etcd", {**libc, **etcd})
    found = {
        ("pause", ANY_TAG): _image("pause", shell, "sh", "-c", "trap exit TERM; sleep inf & wait"),
        ("busybox", ANY_TAG): _image("busybox", shell),
        ("etcd", f"{ETCD_VERSION}-0"): etcd_image,
        ("etcd", f"v{ETCD_VERSION}"): etcd_image,
        ("coredns", ANY_TAG): _image(
            "coredns", {**shell, "bin/coredns": downloads.coredns(), "coredns": COREDNS}, "/coredns"
        ),
        ("cloud-controller-manager", ANY_TAG): _cloud_controller(root),
    }
    iptables: Contents = {
        **_libraries(root, "/usr/sbin/xtables-nft-multi", "/usr/sbin/nft"),
        **_libraries(root, "/usr/lib/x86_64-linux-gnu/xtables/libxt_statistic.so"),
        "usr/lib/x86_64-linux-gnu/xtables": root / "usr/lib/x86_64-linux-gnu/xtables",
        "usr/sbin/xtables-nft-multi": root / "usr/sbin/xtables-nft-multi",
        "usr/sbin/nft": root / "usr/sbin/nft",
        **{
            f"usr/sbin/{family}{verb}": "xtables-nft-multi"
            for family in ("iptables", "ip6tables")
            for verb in ("", "-save", "-restore")
        },
    }
    for version in downloads.KUBERNETES_VERSIONS:
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
            program = {f"usr/local/bin/{name}": downloads.kubernetes(version) / name}
            found[name, f"v{version}"] = _image(
                name, {**(iptables if name == "kube-proxy" else libc), **program}
            )
    return found


def _cloud_controller(root: Path) -> Path:
    entrypoint = "bin/aws-cloud-controller-manager"
    if real := os.environ.get("KEDGER_LAB_CLOUD_CONTROLLER"):
        contents: Contents = {
            **_libraries(root, "/usr/bin/true"),
            entrypoint: Path(real).read_bytes(),
        }
    else:
        python = (root / "usr/bin/python3").resolve().name
        modules = [
            f"/{file.relative_to(root)}"
            for file in root.glob(f"usr/lib/{python}/lib-dynload/_ssl*")
        ]
        contents = {
            **_libraries(root, f"/usr/bin/{python}", *modules),
            "usr/bin/python3": root / "usr/bin" / python,
            f"usr/lib/{python}": root / "usr/lib" / python,
            entrypoint: (SOURCE / "cloud_controller.py").read_bytes(),
        }
    return _image("cloud-controller", contents, f"/{entrypoint}", environment=INSTANCE_ENVIRONMENT)


def _libraries(root: Path, *programs: str) -> Contents:
    paths = re.findall(
        r"(/\S+) \(0x", run("chroot", root, "/lib64/ld-linux-x86-64.so.2", "--list", programs[0])
    )
    libraries = {path[1:]: root / path[1:] for path in paths}
    return {**libraries, **(_libraries(root, *programs[1:]) if programs[1:] else {})}


def _image(
    name: str, contents: Contents, *entrypoint: str, environment: Mapping[str, str] | None = None
) -> Path:
    variables = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/bin", **(environment or {})}
    settings = {
        "Entrypoint": entrypoint,
        "Env": [f"{key}={value}" for key, value in variables.items()],
    }

    def blob(file: Path, media_type: str) -> dict[str, object]:
        stored = file.rename(file.with_name(f"sha256:{digest(file)}"))
        return {"mediaType": media_type, "digest": stored.name, "size": stored.stat().st_size}

    def build(directory: Path) -> None:
        directory.mkdir()
        with tarfile.open(directory / "layer", "w") as archive:
            write_archive(archive, contents)
        layer = blob(directory / "layer", "application/vnd.oci.image.layer.v1.tar")
        filesystem = {"type": "layers", "diff_ids": [layer["digest"]]}
        config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": filesystem}
        (directory / "config").write_text(json.dumps(config))
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": blob(directory / "config", "application/vnd.oci.image.config.v1+json"),
            "layers": [layer],
        }
        (directory / "manifest").write_text(json.dumps(manifest))

    return downloads.cached(f"image-{name}", (contents, settings), build)
