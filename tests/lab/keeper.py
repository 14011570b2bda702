"""Gives the cloud its namespaces and cgroups, and outlives a killed `scripts/lab` to clean up.

Processes, mounts, networks and loop devices end with the namespaces. Only cgroups need removing.
"""

import subprocess
import sys
from pathlib import Path

from lab.system import CGROUPS, in_cgroups, lab_cgroup_name, make_cgroups, remove_cgroups

# A lab is dozens of processes, which would otherwise share the weight of one.
CPU_SHARES = 8 * 1024


def keep(namespaces: Path) -> None:
    namespaces.unlink(missing_ok=True)
    remove_cgroups(list(CGROUPS.glob(f"**/{lab_cgroup_name()}")))
    groups = make_cgroups(lab_cgroup_name())
    for group in groups:
        if (group / "cpu.shares").exists():
            (group / "cpu.shares").write_text(str(CPU_SHARES))
    command = [
        *in_cgroups(groups),
        *("setpriv", "--pdeathsig", "KILL"),
        *("unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"),
        # The shell reaps orphans.
        *("bash", "-c", '"$@"; exit', "lab", sys.executable, "-m", "lab.cloud"),
    ]
    with subprocess.Popen(command) as lab:
        namespaces.symlink_to(f"/proc/{lab.pid}/ns")
    namespaces.unlink()
    remove_cgroups(groups)


if __name__ == "__main__":
    keep(Path(sys.argv[1]))
