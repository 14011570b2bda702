"""Gives the cloud its namespaces and cgroups, and outlives a killed `scripts/lab` to clean up.

Processes, mounts, networks and loop devices end with the namespaces. That leaves cgroups and disks.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from lab import cgroups
from lab.layout import DISKS


def keep(namespaces: Path) -> None:
    namespaces.unlink(missing_ok=True)
    shutil.rmtree(DISKS, ignore_errors=True)
    groups = cgroups.for_lab()
    command = [
        *cgroups.entering(cgroups.children(groups, "cloud")),
        *("setpriv", "--pdeathsig", "KILL"),
        *("unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"),
        # The shell reaps orphans.
        *("bash", "-c", '"$@"; exit', "lab", sys.executable, "-m", "lab.cloud"),
    ]
    with subprocess.Popen(command) as lab:
        namespaces.symlink_to(f"/proc/{lab.pid}/ns")
    namespaces.unlink()
    cgroups.remove(groups)
    shutil.rmtree(DISKS, ignore_errors=True)


if __name__ == "__main__":
    keep(Path(sys.argv[1]))
