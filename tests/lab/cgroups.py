"""The lab's cgroups, in version 1 or 2: one that holds all, and in it one for each instance."""

import hashlib
import os
from pathlib import Path

from lab.layout import CACHE

MOUNT = Path("/sys/fs/cgroup")
NAME = f"kedger-lab-{hashlib.sha256(bytes(CACHE)).hexdigest()[:8]}"
# A lab is dozens of processes, which would otherwise share the weight of one.
WEIGHTS = {"cpu.shares": 8 * 1024, "cpu.weight": 8 * 100}


def has_cgroup_v2() -> bool:
    return (MOUNT / "cgroup.controllers").exists()


def for_lab() -> list[Path]:
    """Under the caller's cgroups, so that their limits hold.

    Version 2 gives no controller to the children of a cgroup with processes, unless it is the root.
    """
    remove(list(MOUNT.glob(f"**/{NAME}")))
    groups = children([MOUNT] if has_cgroup_v2() else _own(), NAME)
    for group in groups:
        for setting, weight in WEIGHTS.items():
            if (group / setting).exists():
                (group / setting).write_text(str(weight))
    return groups


def beside_own(name: str) -> list[Path]:
    return children([group.parent for group in _own()], name)


def children(parents: list[Path], name: str) -> list[Path]:
    for parent in parents:
        (parent / name).mkdir()
        if has_cgroup_v2():
            controllers = (parent / "cgroup.controllers").read_text().split()
            (parent / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in controllers))
        elif (parent / "cpuset.cpus").exists():
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (parent / name / setting).write_text((parent / setting).read_text())
    return [parent / name for parent in parents]


def entering(groups: list[Path]) -> list[str]:
    """A prefix that runs a command in these cgroups."""
    join = 'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@"'
    return ["sh", "-euc", join, "sh", *map(str, groups), "--"]


def take_back(pid: int) -> None:
    for group in _own():
        (group / "cgroup.procs").write_text(str(pid))


def remove(groups: list[Path]) -> None:
    for group in groups:
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


def _own() -> list[Path]:
    """This process's cgroup in every mounted hierarchy."""
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        name = controllers.removeprefix("name=") or ("" if has_cgroup_v2() else "unified")
        if (MOUNT / name).is_dir():
            groups.append(MOUNT / name / path.lstrip("/"))
    return groups
