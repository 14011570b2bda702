"""A client that writes to the API all the while."""

import contextlib
import itertools
import threading
from collections.abc import Iterator

from lab import workloads
from lab.cluster import Cluster, CommandFailed


@contextlib.contextmanager
def writing(cluster: Cluster, prefix: str) -> Iterator[None]:
    """Every write that the API acknowledged meanwhile is there at the end."""
    stop, written, failures = threading.Event(), set(), []

    def write() -> None:
        for number in itertools.count():
            if stop.wait(2):
                return
            try:
                cluster.create(workloads.resource("v1", "ConfigMap", f"{prefix}-{number}"))
                written.add(f"{prefix}-{number}")
            except CommandFailed as failure:
                failures.append(str(failure))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()
    print(f"{len(written)} writes were acknowledged, and {len(failures)} failed:", *failures)
    cluster.validate()
    assert written
    assert written <= {each["metadata"]["name"] for each in cluster.get("configmaps")["items"]}
