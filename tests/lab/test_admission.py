"""Each check of a request to join, with requests that no honest worker makes."""

import pytest

from lab.cluster import eventually

LIBRARIES = "; ".join(f". /opt/kedger/lib/{name}.sh" for name in ("common", "role"))
REQUEST = """
    openssl ecparam -name prime256v1 -genkey -noout -out key
    echo "config $CONFIG_KEY"
    openssl req -new -key key -subj /CN=$INSTANCE_ID
"""


@pytest.fixture(scope="module")
def worker(cluster):
    """Its id, its IAM user id, and a request for a key that is not its kubelet's."""
    (instance,) = cluster.instances("by-id")
    caller = cluster.on(instance, f"{LIBRARIES}; caller").strip()
    return instance, caller, cluster.on(instance, f"{LIBRARIES}; cd $(mktemp -d); {REQUEST}")


def outcome(cluster, caller, request, setup=""):
    """What the control plane logs, followed by the answer that it leaves, if any."""
    (control_plane,) = cluster.instances("control-plane-a")
    return cluster.on(
        control_plane,
        f"""{LIBRARIES}; . /opt/kedger/lib/admission.sh; cd $(mktemp -d)
        systemctl stop kedger-admit
        trap 'close {caller}; systemctl start kedger-admit' EXIT
        close {caller}
        printf %s '{request}' >sent
        s3_put join/requests/{caller} sent
        ({setup}
        answer {caller}) 2>&1
        s3_get join/answers/{caller} 2>/dev/null || true
        """,
    )


def test_each_check_refuses_what_only_it_would_notice(cluster, worker):
    instance, caller, request = worker
    role = caller.partition(":")[0]
    lines = request.splitlines(keepends=True)
    # The last characters of a request are its signature's.
    forged = "".join(lines[:-3] + [lines[-3].swapcase()] + lines[-2:])
    no_role = """
        eval "real_$(declare -f instances)"
        instances() { real_instances "$@" | sed 's/iamInstanceProfile/other/g'; }
    """
    for sender, body, setup, refusal in [
        (f"{role}:i-0123456789abcdef0", request, "", "not a running instance of this cluster"),
        (caller, request, "CLUSTER_ID=0123456789abcdef", "not a running instance of this cluster"),
        (caller, request, no_role, "the instance has no role"),
        (f"AROAANOTHERROLE:{instance}", request, "", "that is not the instance's role"),
        (caller, request.replace("/by-id/", "/by-ip/"), "", "not the configuration of"),
        (caller, forged, "", "that is not a certificate request"),
    ]:
        said = outcome(cluster, sender, body, setup)
        assert refusal in said
        assert "CERTIFICATE" not in said


def test_a_node_that_has_joined_gets_its_labels_again_and_no_certificate(cluster, worker):
    instance, caller, request = worker
    assert outcome(cluster, caller, request).strip().endswith("gets only its labels")
    assert "CERTIFICATE" in outcome(cluster, caller, request, "provider_of() { :; }")

    label = "node-role.kubernetes.io/node"
    cluster.kubectl("label", "node", instance, f"{label}-")
    assert "has not been given its labels" in cluster.kedger("validate", "cluster", status=2)
    cluster.on(instance, f"{LIBRARIES}; send_request {caller}")
    eventually("the label", lambda: label in cluster.nodes()[instance]["metadata"]["labels"])


def test_a_registered_node_is_labelled_however_long_ago_it_was_answered(cluster, worker):
    instance, caller, _ = worker
    (control_plane,) = cluster.instances("control-plane-a")
    cluster.on(
        control_plane,
        f"""{LIBRARIES}; . /opt/kedger/lib/admission.sh
        mkdir -p $ADMITTED/{caller}
        echo '{{"late": "yes"}}' >$ADMITTED/{caller}/labels
        echo {instance} >$ADMITTED/{caller}/name
        touch -d '1 hour ago' $ADMITTED/{caller}/name
        serve {caller}
        """,
    )
    assert cluster.nodes()[instance]["metadata"]["labels"]["late"] == "yes"
