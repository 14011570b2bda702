"""Each check of a request to join, with requests that no honest worker makes."""

import contextlib
import dataclasses
import string

import pytest
from cryptography import x509

from lab.admission_rig import GROUP_LABEL, NAME, Rig
from lab.cluster import eventually

ALPHABET = string.ascii_letters + string.digits + "+/"


@pytest.fixture(autouse=True)
def no_missing_permission():
    """A denied call leaves a request unanswered, which every test here would notice."""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        rig = Rig(tmp_path_factory.mktemp("admission"), stack)
        with rig.admitting():
            yield rig


def verdict(rig, worker, request):
    """The first line that is logged about a request, and its final answer."""
    rig.ask(worker, request)
    lines = eventually(
        "a verdict",
        lambda: [line for line in rig.log.read_text().splitlines() if worker.id in line],
    )
    if "refused" in lines[0]:
        eventually("the refusal", lambda: rig.answer(worker))
    if "admitted" not in lines[0]:
        eventually("the request to go", lambda: not rig.stored(f"requests/{worker.caller}"))
    return lines[0], rig.answer(worker)


def refusal(rig, worker, request):
    return verdict(rig, worker, request)[1].removeprefix("refused: ").strip()


def test_a_worker_gets_certificates_for_its_key_then_labels_and_nothing_is_kept(rig):
    (worker,) = rig.launch()
    request = worker.request()
    rig.ask(worker, request)
    _, answer = verdict(rig, worker, request)

    assert answer.startswith(f"node {worker.id}\n")
    authority, client, server = x509.load_pem_x509_certificates(answer.encode())
    for certificate in (client, server):
        certificate.verify_directly_issued_by(authority)
        assert certificate.public_key() == x509.load_pem_x509_csr(request.encode()).public_key()
        assert certificate.subject.rfc4514_string() == f"CN=system:node:{worker.id},O=system:nodes"
    assert client.serial_number != server.serial_number

    rig.register(worker.id, worker.id)
    eventually("the labels", lambda: GROUP_LABEL in rig.labels(worker.id))
    for kind in ("requests", "answers"):
        eventually("every version to go", lambda k=kind: not rig.stored(f"{k}/{worker.caller}"))


def test_an_instance_that_is_not_running_is_dropped(rig):
    (worker,) = rig.launch()
    rig.aws("ec2", "StopInstances", InstanceIds=[worker.id])
    said, answer = verdict(rig, worker, worker.request())
    assert ("not a running instance" in said, answer) == (True, "")


def test_an_instance_of_another_cluster_is_dropped(rig):
    (worker,) = rig.launch()
    other = [{"Key": "kedger.io/cluster-id", "Value": "0123456789abcdef"}]
    rig.aws("ec2", "CreateTags", Resources=[worker.id], Tags=other)
    said, answer = verdict(rig, worker, worker.request())
    assert ("not a running instance of this cluster" in said, answer) == (True, "")


def test_an_instance_without_a_role_is_refused(rig):
    (worker,) = rig.launch()
    del rig.region.overlay[worker.id]["IamInstanceProfile"]
    assert refusal(rig, worker, worker.request()) == "the instance has no role"


def test_another_role_may_not_ask_for_an_instance(rig):
    (honest, worker) = rig.launch(2)
    # A match that is remembered must not vouch for another role.
    assert "admitted" in verdict(rig, honest, honest.request())[0]
    role = rig.aws("iam", "GetRole", RoleName=f"masters.{NAME}")["Role"]["RoleId"]
    worker = dataclasses.replace(worker, caller=f"{role}:{worker.id}")
    assert refusal(rig, worker, worker.request()) == "that is not the instance's role"


def test_another_groups_labels_are_refused(rig):
    (worker,) = rig.launch()
    rig.aws("ec2", "CreateTags", Resources=[worker.id], Tags=[{"Key": GROUP_LABEL, "Value": "b"}])
    assert "not the configuration of" in refusal(rig, worker, worker.request())


def test_an_empty_request_is_refused(rig):
    (worker,) = rig.launch()
    assert "not the configuration of" in refusal(rig, worker, "")


@pytest.mark.parametrize("name", ["", "verify OK"])
def test_a_request_that_its_key_did_not_sign_is_refused(rig, name):
    (worker,) = rig.launch()
    lines = worker.request(name).splitlines(keepends=True)
    # The last characters of a request are its signature's.
    lines[-3] = lines[-3][:-9] + lines[-3][-9:].translate(str.maketrans(ALPHABET, ALPHABET[::-1]))
    assert refusal(rig, worker, "".join(lines)) == "that is not a certificate request"


def test_a_request_in_another_name_is_refused(rig):
    (worker,) = rig.launch()
    request = worker.request(f"a\nsubject=CN={worker.id}\n")
    assert "can ask only for itself" in refusal(rig, worker, request)


def test_a_node_that_has_joined_gets_its_labels_again_and_no_certificate(rig):
    (worker,) = rig.launch()
    rig.register(worker.id, worker.id)
    said, answer = verdict(rig, worker, worker.request())
    assert ("gets only its labels" in said, answer) == (True, "")
    assert GROUP_LABEL in rig.labels(worker.id)


def test_a_name_is_taken_only_from_an_instance_that_is_gone(rig):
    holder, worker = rig.launch(2)
    rig.register(worker.id, holder.id)
    rig.ask(worker, worker.request())
    eventually("the objection", lambda: f"{holder.id}, which is running" in rig.log.read_text())
    assert rig.answer(worker) == ""

    rig.aws("ec2", "TerminateInstances", InstanceIds=[holder.id])
    assert "CERTIFICATE" in eventually("an answer", lambda: rig.answer(worker))
    assert rig.kube("GET", f"/api/v1/nodes/{worker.id}")["code"] == 404


def test_another_instances_node_does_not_get_the_labels(rig):
    other, worker = rig.launch(2)
    assert "admitted" in verdict(rig, worker, worker.request())[0]
    rig.register(worker.id, other.id)
    eventually("the attempt", lambda: f"cannot label {worker.id}" in rig.log.read_text())
    assert rig.labels(worker.id) == {}
    rig.kube("DELETE", f"/api/v1/nodes/{worker.id}")


def test_more_than_a_batch_is_served_in_spite_of_requests_that_fail(rig):
    broken, *workers = rig.launch(105)
    broken.config = broken.config[:-64] + "0" * 64
    for worker in (broken, *workers):
        rig.ask(worker, worker.request())
    last_days = set()
    for worker in workers:
        answer = eventually("an answer", lambda worker=worker: rig.answer(worker))
        last_days.add(
            x509.load_pem_x509_certificates(answer.encode())[1].not_valid_after_utc.date()
        )
        rig.register(worker.id, worker.id)
    assert len(last_days) > 10
    eventually("the labels", lambda: all(GROUP_LABEL in rig.labels(each.id) for each in workers))
    assert rig.answer(broken) == ""
