"""What a pod on the control plane gets from the metadata service, and what that is good for."""

import json

import pytest

from lab import workloads
from lab.cluster import CommandFailed, eventually
from lab.layout import METADATA_ADDRESS

LIBRARIES = ". /opt/kedger/lib/common.sh; . /opt/kedger/lib/role.sh; cd $(mktemp -d)"
ON_CONTROL_PLANE = {
    "tolerations": [{"operator": "Exists"}],
    "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
}
STS = "query sts $REGION sts.$REGION 2011-06-15"
ROLES = "/latest/meta-data/iam/security-credentials/"
LIFETIME = "X-aws-ec2-metadata-token-ttl-seconds"


@pytest.fixture(scope="module")
def control_plane(cluster):
    cluster.create(
        workloads.idle("host-network", hostNetwork=True, **ON_CONTROL_PLANE),
        workloads.idle("own-network", **ON_CONTROL_PLANE),
    )
    workloads.await_ready(cluster, "host-network", "own-network")
    (instance,) = cluster.instances("control-plane-a")
    yield instance
    cluster.kubectl("delete", "deployment", "host-network", "own-network")


def ask(cluster, pod, line, header):
    """The head and the body of the reply, both empty if there is none."""
    request = f"{line} HTTP/1.1\r\n{header}\r\n\r\n"
    script = f"(cat; sleep 1) | timeout 4 nc {METADATA_ADDRESS} 80; true"
    command = ("exec", "-i", f"deployment/{pod}", "--", "sh", "-c", script)
    head, _, body = cluster.kubectl(*command, stdin=request).partition("\n\n")
    return head, body


def token_header(cluster, pod):
    def with_token():
        reply = ask(cluster, pod, "PUT /latest/api/token", f"{LIFETIME}: 600")
        return reply[1] and reply

    head, token = eventually("a token", with_token)
    # The SDK for Go needs it back.
    assert f"{LIFETIME}: 600" in head
    return f"X-aws-ec2-metadata-token: {token}"


def signing_as(cluster, pod):
    """A script's start, after which the node's libraries call AWS with what the pod was given."""
    header = token_header(cluster, pod)
    _, role = ask(cluster, pod, f"GET {ROLES}", header)
    keys = json.loads(ask(cluster, pod, f"GET {ROLES}{role}", header)[1])
    return f"""{LIBRARIES}
        echo 'user = "{keys["AccessKeyId"]}:{keys["SecretAccessKey"]}"' >keys
        echo 'header = "x-amz-security-token: {keys["Token"]}"' >>keys
        credentials() {{ echo $PWD/keys; }}
    """


def test_a_pod_has_the_add_ons_rights_but_neither_keys_nor_backups(cluster, control_plane):
    eventually("the first backup", cluster.backups)
    key, version = cluster.on(control_plane, f"{LIBRARIES}; s3_list_versions backups/").split()[:2]
    as_pod = signing_as(cluster, "host-network")
    assert control_plane in cluster.on(control_plane, f"{as_pod} instances")

    refused = {
        "s3_get config/keys": None,
        f"s3_get {key}": None,
        f"s3_delete_version {key} {version}": "s3:DeleteObjectVersion",
        f"s3_put {key} /etc/hosts": "s3:PutObject",
        "ec2 AttachVolume VolumeId=$(volume_of a) InstanceId=$INSTANCE_ID Device=/dev/xvdv": (
            "ec2:AttachVolume"
        ),
        f"{STS} AssumeRole RoleArn=$ROLE_ARN RoleSessionName=me": "sts:AssumeRole",
    }
    for call, action in refused.items():
        with pytest.raises(CommandFailed, match="AccessDenied|UnauthorizedOperation"):
            cluster.on(control_plane, f"{as_pod} {call}")
        if action:
            (denial,) = eventually("the denial to be logged", cluster.new_denials)
            assert denial["iam_action"] == action


def test_no_other_path_gives_a_pod_the_instances_credentials(cluster, control_plane):
    header = token_header(cluster, "host-network")

    def get(path, header=header):
        head, body = ask(cluster, "host-network", f"GET {path}", header)
        return int(head.split()[1]), body

    assert get("/latest/meta-data/instance-id") == (200, control_plane)
    path = ROLES + get(ROLES)[1]
    assert get(f"{path}/") == get(path.replace("/iam/", "//iam//")) == get(path)
    assert get(path, "X-aws-ec2-metadata-token: expired")[0] == 401
    assert get(path.replace("security", "%73ecurity")) == (400, "")
    assert get(path.replace("/iam/", "/iam/./")) == (404, "")
    assert ask(cluster, "own-network", f"GET {path}", header) == ("", "")


def test_a_raised_hop_limit_gives_every_pod_the_same_session(cluster, control_plane):
    (worker,) = cluster.instances("by-id")
    address = cluster.instances()[control_plane]["PrivateIpAddress"]

    def listen_on(address):
        cluster.on(
            control_plane,
            f"""sed -i '/^METADATA_ADDRESS=/s/=.*/={address}/' /opt/kedger/lib/settings.sh
            systemctl restart kedger-metadata
            {LIBRARIES}; divert_metadata""",
        )

    listen_on("0.0.0.0")
    try:
        who = f"{STS} GetCallerIdentity | xml UserId"
        caller = cluster.on(control_plane, f"{signing_as(cluster, 'own-network')} {who}")
        assert caller.endswith(f":pods-{control_plane}\n")
        with pytest.raises(CommandFailed, match="124"):
            cluster.on(worker, f"timeout 3 bash -c ': </dev/tcp/{address}/169' || exit $?")
    finally:
        listen_on("127.0.0.1")
        rule = f"-d {METADATA_ADDRESS} -p tcp -j DNAT --to-destination {address}:169"
        cluster.on(control_plane, f"iptables -w -t nat -D PREROUTING {rule}")


def test_the_session_is_renewed_also_for_a_profile_of_the_users_own(cluster, control_plane):
    script = f"""{LIBRARIES}
        ours=$ROLE_ARN ROLE_ARN='' PROFILE_NAME=masters.$CLUSTER_NAME
        [[ $(own_role) == "$ours" ]]
        touch -d '11 minutes ago' $RUN/pod-credentials
    """
    key = "grep AccessKeyId /run/kedger/pod-credentials"
    before = cluster.on(control_plane, key)
    cluster.on(control_plane, script)
    eventually("a new session", lambda: cluster.on(control_plane, key) != before)
