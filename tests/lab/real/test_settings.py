"""kedger's lists of feature gates, admission plugins and flags, against the real programs."""

import re
import subprocess
from functools import cache

import pytest

from lab import upstream
from lab.layout import SOURCE

RELEASES = SOURCE.parents[1] / "src/spec/rules/releases.txt"
WITH_FLAGS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet")

pytestmark = pytest.mark.parametrize("version", upstream.KUBERNETES_VERSIONS)


def listed(kind, version=None):
    """The names of a kind that this version has. Without one, those that any ever had."""
    names = set()
    for paragraph in RELEASES.read_text().split("\n\n")[1:]:
        head, _, body = paragraph.partition(":")
        its_kind, *minors = head.split()
        if its_kind == kind and (version is None or version.split(".")[1] in minors):
            names.update(body.split())
    return names


@cache
def said(version, program, *flags):
    """With `--help` last, a program parses the flags before it and starts nothing."""
    binary = upstream.kubernetes(version).program(f"cmd/{program}")
    done = subprocess.run([binary, *flags, "--help"], capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


def test_the_lists_are_of_this_patch(version):
    assert listed("patch", version) == {version.split(".")[2]}


def test_admission_plugins_are_those_of_the_api_server(version):
    offer = r"--enable-admission-plugins .*Comma-delimited list of admission plugins: ([\w, ]+)\."
    [names] = re.findall(offer, said(version, "kube-apiserver"))
    assert set(names.split(", ")) == listed("plugin", version)


@pytest.mark.parametrize("program", [*WITH_FLAGS, "kube-proxy"])
def test_every_gate_that_a_program_offers_is_listed_and_not_as_locked(version, program):
    offered = set(re.findall(r"(\w+)=true\|false \(", said(version, program)))
    locked = listed("always-true", version) | listed("always-false", version)
    assert len(offered) > 50
    assert offered - listed("gate", version) == set()
    assert offered & locked == set()


@pytest.mark.parametrize("program", WITH_FLAGS)
def test_a_listed_flag_is_offered_until_the_version_that_lost_it(version, program):
    offered = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", said(version, program), re.MULTILINE))
    assert "feature-gates" in offered
    assert offered & listed(program) == listed(program, version)
