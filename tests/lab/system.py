"""The kernel's parts that the lab uses: processes, network namespaces and loop devices."""

import contextlib
import ctypes
import fcntl
import os
import socket
import stat
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

CLONE_NEWNET = 0x40000000
LOOP_CTL_GET_FREE = 0x4C82
LOOP_CONFIGURE = 0x4C0A
LO_FLAGS_AUTOCLEAR = 4
LOOP_MAJOR = 7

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
