"""Times the admission of workers: one at a time, and then many at once."""

import contextlib
import os
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lab.admission_rig import GROUP_LABEL, Rig, Worker

LONE_RUNS = 10
# How often a worker looks for its answer.
PAUSE = 0.3
DEADLINE = 900


def cpu_seconds(pid: int) -> float:
    """With those of the children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def machine_cpu_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def join(rig: Rig, workers: list[Worker], start: float) -> float:
    """Registers each worker once it has its answer. Returns the seconds until all have labels."""
    waiting = {worker.id: worker for worker in workers}
    unlabelled = f"/api/v1/nodes?labelSelector=!{GROUP_LABEL}&limit=1"
    while waiting or rig.kube("GET", unlabelled)["items"]:
        if time.monotonic() - start > DEADLINE:
            sys.exit(f"error: {len(waiting)} still wait\n{rig.log.read_text()[-2000:]}")
        time.sleep(PAUSE if waiting else 0.05)
        # The log spares the sandbox a thousand pollers, which S3 would not notice.
        for name in waiting.keys() & re.findall(r"admitted (\S+) as", rig.log.read_text()):
            if rig.answer(waiting.pop(name)).count("BEGIN CERTIFICATE") != 3:
                sys.exit(f"error: {name} got no certificates")
            rig.register(name, name)
    return time.monotonic() - start


def lone(rig: Rig) -> list[float]:
    seconds = []
    with rig.admitting():
        for worker in rig.launch(LONE_RUNS):
            # So that the request meets an idle service, at any point of its pause.
            time.sleep(2 + 2 * random.random())
            rig.ask(worker, worker.request())
            seconds.append(join(rig, [worker], time.monotonic()))
    return seconds


def crowd(rig: Rig, count: int) -> str:
    workers = rig.launch(count)
    for worker in workers:
        rig.ask(worker, worker.request())
    own, machine = time.process_time(), machine_cpu_seconds()
    with rig.admitting() as service:
        wall = join(rig, workers, time.monotonic())
        own, machine = time.process_time() - own, machine_cpu_seconds() - machine
        # A round's time is counted when it ends.
        while rig.stored(""):
            time.sleep(1)
        time.sleep(1)
        return (
            f"{wall:.1f} s; CPU seconds: {cpu_seconds(service):.1f} admission, "
            f"{own:.1f} sandbox and workers, {machine:.1f} the whole machine"
        )


def main(count: str = "1000") -> None:
    with contextlib.ExitStack() as stack:
        rig = Rig(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        seconds = lone(rig)
        figures = f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
        print(f"A lone worker: {figures}; load {os.getloadavg()[0]:.1f}", flush=True)
        figures = crowd(rig, int(count))
        print(f"{count} at once: {figures}; load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
