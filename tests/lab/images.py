"""Container images, put together from files, and the registry's directory of them."""

import contextlib
import hashlib
import io
import json
import re
import stat
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab import downloads
from lab.layout import AWS_ENDPOINT, INSTANCE_ENVIRONMENT, REGISTRY
from lab.system import run

ANY_TAG = "any"
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


@dataclass(frozen=True)
class Setuid:
    program: Path


# A Path is copied, bytes become an executable file, and a str is the target of a link.
Contents = Mapping[str, Path | Setuid | bytes | str]
# By name and tag, directories that hold `manifest` and the blobs.
Images = dict[tuple[str, str], Path]


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_archive(archive: tarfile.TarFile, contents: Contents) -> None:
    for name, content in contents.items():
        entry = tarfile.TarInfo(name)
        entry.mode = 0o755
        if isinstance(content, Path):
            archive.add(content.resolve(), name)
        elif isinstance(content, Setuid):
            entry.mode |= stat.S_ISUID
            entry.size = content.program.stat().st_size
            with content.program.open("rb") as program:
                archive.addfile(entry, program)
        elif isinstance(content, bytes):
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        else:
            entry.type, entry.linkname = tarfile.SYMTYPE, content
            archive.addfile(entry)


def libraries(root: Path, *programs: str) -> Contents:
    """What these programs of a root filesystem load."""
    listing = ("chroot", root, "/lib64/ld-linux-x86-64.so.2", "--list")
    paths = re.findall(r"(/\S+) \(0x", "".join(run(*listing, program) for program in programs))
    return {path[1:]: root / path[1:] for path in paths}


def with_libraries(root: Path, *programs: str) -> Contents:
    return {**libraries(root, *programs), **{path[1:]: root / path[1:] for path in programs}}


def libc() -> Contents:
    return libraries(downloads.debian() / "root", "/usr/bin/true")


def shell() -> Contents:
    busybox = downloads.debian() / "programs/usr/bin/busybox"
    applets = run(busybox, "--list").split()
    return {**{f"bin/{name}": "busybox" for name in applets}, "bin/busybox": busybox}


def iptables() -> Contents:
    root, extensions = downloads.debian() / "root", "usr/lib/x86_64-linux-gnu/xtables"
    return {
        **with_libraries(root, "/usr/sbin/xtables-nft-multi", "/usr/sbin/nft"),
        **libraries(root, f"/{extensions}/libxt_statistic.so"),
        extensions: root / extensions,
        **{
            f"usr/sbin/{family}{verb}": "xtables-nft-multi"
            for family in ("iptables", "ip6tables")
            for verb in ("", "-save", "-restore")
        },
    }


def image(
    name: str,
    contents: Contents,
    *entrypoint: str,
    environment: Mapping[str, str] | None = None,
    **settings: object,
) -> Path:
    """Its programs find the lab's AWS, as those of an instance do."""
    path = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/bin"}
    # The Go SDK exchanges a web identity before it has read the general endpoint.
    sts = {"AWS_ENDPOINT_URL_STS": AWS_ENDPOINT}
    variables = {**path, **INSTANCE_ENVIRONMENT, **sts, **(environment or {})}
    settings["Entrypoint"] = entrypoint
    settings["Env"] = [f"{key}={value}" for key, value in variables.items()]

    def blob(file: Path, media_type: str) -> dict[str, object]:
        stored = file.rename(file.with_name(f"sha256:{digest(file)}"))
        return {"mediaType": media_type, "digest": stored.name, "size": stored.stat().st_size}

    def build(directory: Path) -> None:
        directory.mkdir()
        with tarfile.open(directory / "layer", "w") as archive:
            temporary = tarfile.TarInfo("tmp")
            temporary.type, temporary.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(temporary)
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


def program_image(path: str, program: Path, environment: Mapping[str, str] | None = None) -> Path:
    """Holds one static program, which is its entry point."""
    return image(Path(path).name, {path[1:]: program}, path, environment=environment)


def publish(images: Images) -> None:
    for (name, tag), directory in images.items():
        (REGISTRY / name).mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (REGISTRY / name / tag).symlink_to(directory)


def published(name: str, kind: str, reference: str) -> Path | None:
    """The file that answers a registry's request for `manifests` or `blobs`."""
    if kind == "blobs":
        return next(REGISTRY.glob(f"{name}/*/{reference}"), None)
    manifests = {file.parent.name: file for file in REGISTRY.glob(f"{name}/*/manifest")}
    by_digest = {f"sha256:{digest(file)}": file for file in manifests.values()}
    return by_digest.get(reference) or manifests.get(reference) or manifests.get(ANY_TAG)
