"""The kernel's parts that the lab uses: processes, network namespaces, cgroups and loop devices."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import socket
import stat
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from lab.layout import CACHE

CLONE_NEWNET = 0x40000000
LOOP_CTL_GET_FREE = 0x4C82
LOOP_CONFIGURE = 0x4C0A
LO_FLAGS_AUTOCLEAR = 4
LOOP_MAJOR = 7

CGROUPS = Path("/sys/fs/cgroup")
_libc = ctypes.CDLL(None, use_errno=True)


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(
            f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
    return done.stdout


def in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Network:
    """A network namespace, kept alive by a mount at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        run("unshare", f"--net={path}", "ip", "link", "set", "lo", "up")

    def run(self, *command: str, stdin: str = "") -> str:
        return run("nsenter", f"--net={self.path}", *command, stdin=stdin)

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", stdin="\n".join(commands))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets that this thread opens meanwhile belong to the namespace."""
        with open("/proc/thread-self/ns/net") as home, self.path.open() as target:
            _enter_network(target.fileno())
            try:
                yield
            finally:
                _enter_network(home.fileno())

    def connect(self, source: str, address: tuple[str, int], timeout: float) -> socket.socket:
        with self.entered():
            return socket.create_connection(address, timeout, (source, 0))

    def remove(self) -> None:
        run("umount", "--lazy", self.path)


def _enter_network(descriptor: int) -> None:
    if _libc.setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


def own_cgroups() -> list[Path]:
    """This process's cgroup in every mounted hierarchy."""
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = CGROUPS / (controllers.removeprefix("name=") or "unified")
        if hierarchy.is_dir():
            groups.append(hierarchy / path.lstrip("/"))
    return groups


def lab_cgroup_name() -> str:
    return f"kedger-lab-{hashlib.sha256(bytes(CACHE)).hexdigest()[:8]}"


def make_cgroups(name: str) -> list[Path]:
    """A child of this process's cgroup in every hierarchy, so that its limits still hold."""
    groups = [parent / name for parent in own_cgroups()]
    for group in groups:
        group.mkdir()
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (group / setting).exists():
                (group / setting).write_text((group.parent / setting).read_text())
    return groups


def in_cgroups(groups: list[Path]) -> list[str]:
    """A prefix that runs a command in these cgroups."""
    join = 'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@"'
    return ["sh", "-euc", join, "sh", *map(str, groups), "--"]


def remove_cgroups(groups: list[Path]) -> None:
    for group in groups:
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


class LoopDevice:
    """A file as a block device. The kernel releases it with its last user, also after a kill."""

    def __init__(self, file: Path, node: Path) -> None:
        with open("/dev/loop-control") as control, file.open("r+b") as backing:
            os.mknod(
                node,
                stat.S_IFBLK | 0o660,
                os.makedev(LOOP_MAJOR, fcntl.ioctl(control, LOOP_CTL_GET_FREE)),
            )
            self._descriptor = os.open(node, os.O_RDWR)
            loop_config = struct.pack("=II52xI240x", backing.fileno(), 0, LO_FLAGS_AUTOCLEAR)
            fcntl.ioctl(self._descriptor, LOOP_CONFIGURE, loop_config)

    def close(self) -> None:
        os.close(self._descriptor)
