"""Kubernetes's own conformance tests, on one member and two workers with the default add-ons."""

import collections
import json
import os
import re
import subprocess

from lab import conformance, images
from lab.conftest import launched
from lab.layout import CACHE, REGION, REGISTRY_HOST
from lab.real.conftest import DefaultCluster

REPORT = CACHE / "conformance.json"
AT_ONCE = 10


def test_conformance():
    cluster = DefaultCluster("conformance")
    del cluster.groups[f"nodes-{REGION}c"]
    mirror = [f"https://{REGISTRY_HOST}"]
    cluster.spec["containerd"]["registryMirrors"] = {"registry.k8s.io": mirror}
    images.publish(conformance.workload_images())
    ginkgo, tests = conformance.runner()
    REPORT.unlink(missing_ok=True)
    with launched(cluster):
        command = [
            *(ginkgo, "run", f"--procs={AT_ONCE}", "--timeout=3h", "--no-color", "--silence-skips"),
            "--label-filter=Conformance",
            f"--focus={os.environ.get('KEDGER_LAB_FOCUS', '.')}",
            *(f"--skip={re.escape(name)}" for name in conformance.NOT_RUN),
            *(f"--output-dir={REPORT.parent}", f"--json-report={REPORT.name}"),
            *(tests, "--", f"--kubeconfig={cluster.directory / 'kubeconfig'}"),
        ]
        subprocess.run(command, cwd=cluster.directory, check=False)

    outcomes = collections.defaultdict(list)
    for spec in json.loads(REPORT.read_text())[0]["SpecReports"]:
        if "Conformance" in (spec["LeafNodeLabels"] or ()):
            outcomes[spec["State"]].append(spec["LeafNodeText"])
    print({state: len(names) for state, names in outcomes.items()})
    outcomes.pop("skipped", None)
    assert outcomes.pop("passed")
    assert outcomes == {}
