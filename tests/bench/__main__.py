"""Counts and times the everyday commands against the sandbox, with 100 ms of latency."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from bench import kops
from sandbox import Sandbox
from sandbox.shell import ACCOUNT, BUCKET, REGION, environment

NAME = "bench.example.com"
LATENCY_MS = 100
RUNS = 3
HA = [
    f"--zones={REGION}a,{REGION}b,{REGION}c",
    "--control-plane-count=3",
    "--topology=private",
]
# The flags of `create cluster`, and how many groups are added to those that it makes.
CLUSTERS = {
    "small": ([f"--zones={REGION}a"], 0),
    "ha": (HA, 0),
    "large": (HA, 50),
    "huge": (HA, 554),
}
GROUP = """---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {{name: more-{index}, labels: {{kops.k8s.io/cluster: {cluster}}}}}
spec: {{role: Node, subnets: [{region}a], machineType: t3.medium, minSize: 1, maxSize: 1}}
"""


@dataclass
class Figures:
    calls: float
    round_trips: float
    wall_s: float
    cpu_s: float
    memory_mib: float


def round_trips(log: list[dict[str, Any]]) -> int:
    """The longest run of calls that do not overlap in time."""
    trips, free_from = 0, 0.0
    for call in sorted(log, key=lambda call: call["end"]):
        if call["start"] >= free_from:
            trips, free_from = trips + 1, call["end"]
    return trips


class Rig:
    """One tool in an account of its own."""

    def __init__(self, tool: str, sandbox: Sandbox, scratch: Path) -> None:
        self.tool, self.scratch = tool, scratch
        self.environment = environment(sandbox.url, scratch) | {
            "HOME": str(scratch),
            "KOPS_STATE_STORE": f"s3://{BUCKET}",
            "KOPS_CLUSTER_NAME": NAME,
        }
        location = {"CreateBucketConfiguration": {"LocationConstraint": REGION}}
        sandbox.call(ACCOUNT, "s3", "CreateBucket", {"Bucket": BUCKET, **location}, REGION)

    def control(self, method: str, path: str, body: object = None) -> Any:
        url = f"{self.environment['KEDGER_SANDBOX_CONTROL']}/{path}"
        request = urllib.request.Request(url, json.dumps(body or {}).encode(), method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def run(self, *args: str) -> Figures:
        self.control("DELETE", "log")
        # A child's peak memory starts at its parent's, and this process holds the emulator.
        usage = self.scratch / "usage"
        command = ["/usr/bin/time", "--format=%U %S %M", f"--output={usage}", self.tool, *args]
        start = time.perf_counter()
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        wall = time.perf_counter() - start
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(args)} failed: {done.stderr.strip()[-500:]}")
        user, system, kib = map(float, usage.read_text().split())
        log = self.control("GET", "log")
        return Figures(len(log), round_trips(log), wall, user + system, kib / 1024)

    def median(self, *args: str) -> Figures:
        runs = [astuple(self.run(*args)) for _ in range(RUNS)]
        return Figures(*map(statistics.median, zip(*runs, strict=True)))

    def measure(self, cluster: str, *create_flags: str) -> Iterator[tuple[str, Figures]]:
        flags, more_groups = CLUSTERS[cluster]
        self.run("create", "cluster", *flags, *create_flags)
        if more_groups:
            groups = (
                GROUP.format(index=i, cluster=NAME, region=REGION) for i in range(more_groups)
            )
            (self.scratch / "groups.yaml").write_text("".join(groups))
            self.run("create", "-f", str(self.scratch / "groups.yaml"))
        self.control("PUT", "faults", {"latency_ms": LATENCY_MS})
        yield "first apply", self.run("update", "cluster", "--yes")
        # The first plan is recorded, so that the others hold none of the emulator's work.
        self.control("PUT", "faults", {"latency_ms": LATENCY_MS, "replay": True})
        self.run("update", "cluster")
        yield "plan, no changes", self.median("update", "cluster")
        self.control("PUT", "faults", {"latency_ms": LATENCY_MS})
        yield "delete", self.run("delete", "cluster", "--yes")


def measure(label: str, tool: str, cluster: str) -> Iterator[tuple[str, Figures]]:
    with Sandbox() as sandbox, tempfile.TemporaryDirectory() as scratch:
        rig = Rig(tool, sandbox, Path(scratch))
        if label == "kops":
            rig.environment |= kops.environment(rig.environment)
            with kops.create_flags() as flags:
                yield from rig.measure(cluster, *flags)
        else:
            yield from rig.measure(cluster)


def version_ms(tool: str) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([tool, "version"], env={}, check=True, capture_output=True)
        return (time.perf_counter() - start) * 1000

    return statistics.median(once() for _ in range(21))


def main(kedger: str, *clusters: str) -> int:
    if unknown := set(clusters) - set(CLUSTERS):
        sys.exit(f"error: no cluster {', '.join(unknown)}; choose from {', '.join(CLUSTERS)}")
    tools = {"kedger": os.path.abspath(kedger), "kops": shutil.which("kops")}
    failed = False
    print("| Tool | Cluster | Command | Calls | Round trips | Wall s | CPU s | MiB |")
    print("|---|---|---|---|---|---|---|---|")
    for label, tool in tools.items():
        for cluster in (clusters or ("small", "ha", "large")) if tool else ():
            try:
                for command, got in measure(label, str(tool), cluster):
                    row = "{:.0f} | {:.0f} | {:.2f} | {:.2f} | {:.0f}".format(*astuple(got))
                    print(f"| {label} | {cluster} | {command} | {row} |", flush=True)
            except RuntimeError as error:
                print(f"error: {label}, {cluster}: {error}", file=sys.stderr)
                failed = True
    for label, tool in tools.items():
        print(
            f"\n`{label} version`: {version_ms(tool):.1f} ms"
            if tool
            else f"\nNo {label} on the PATH."
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
