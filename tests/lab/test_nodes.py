"""Instances become nodes, as themselves and only as themselves, and come back after a loss."""

import base64
import os
import signal

import pytest

from lab import workloads
from lab.cluster import NEW_VERSION, CommandFailed, eventually
from lab.layout import AWS_PORT, INSTANCES, METADATA_ADDRESS, NEXT_ADDRESSES, REGION

NODE_LIBRARY = ". /opt/kedger/lib/common.sh; . /opt/kedger/lib/role.sh; cd $(mktemp -d)"
AWS_RULE = f"OUTPUT -p tcp --dport {AWS_PORT} -j REJECT"
WITHOUT_AWS = f"""
cat >/etc/systemd/system/no-aws.service <<END
[Unit]
Before=kedger-boot.service
[Service]
Type=oneshot
ExecStart=iptables -A {AWS_RULE}
[Install]
WantedBy=multi-user.target
END
systemctl enable no-aws
"""


def in_group(group):
    return {"nodeSelector": {"kops.k8s.io/instancegroup": group}}


def ip_name(instance):
    return f"ip-{instance['PrivateIpAddress'].replace('.', '-')}.{REGION}.compute.internal"


def call_across_nodes(cluster):
    """The name of the node that answers a pod on the IP-named worker."""
    cluster.create(*workloads.web("far", 1, **in_group("by-id")))
    cluster.create(workloads.idle("near", **in_group("by-ip")))
    workloads.await_ready(cluster, "far", "near")
    call = ("exec", "deployment/near", "--", "wget", "-q", "-T", "5", "-O", "-", "http://far")
    return eventually("an answer from the Service", lambda: cluster.kubectl(*call)).strip()


def test_nodes_have_their_names_labels_and_taints(cluster):
    (by_id,) = cluster.instances("by-id")
    ((by_ip, instance),) = cluster.instances("by-ip").items()
    (control_plane,) = cluster.instances("control-plane-a")
    nodes = cluster.nodes()

    assert {node["metadata"]["name"]: node["spec"]["providerID"] for node in nodes.values()} == {
        control_plane: f"aws:///{REGION}a/{control_plane}",
        by_id: f"aws:///{REGION}a/{by_id}",
        ip_name(instance): f"aws:///{REGION}b/{by_ip}",
    }
    labels = {
        "node-role.kubernetes.io/node": "",
        "node-role.kubernetes.io/web": "",
        "tier": "1",
        "topology.kubernetes.io/zone": f"{REGION}a",
    }
    assert labels.items() <= nodes[by_id]["metadata"]["labels"].items()
    assert nodes[by_ip]["spec"]["taints"] == [
        {"key": "dedicated", "value": "batch", "effect": "PreferNoSchedule"}
    ]
    taints = [taint["key"] for taint in nodes[control_plane]["spec"]["taints"]]
    assert taints == ["node-role.kubernetes.io/control-plane"]


def test_a_pod_reaches_a_service_on_the_other_node_by_name(cluster):
    assert [call_across_nodes(cluster)] == list(cluster.instances("by-id"))


def test_a_live_cluster_has_an_empty_plan(cluster):
    cluster.kedger("update", "cluster", "--detailed-exitcode")


def test_secrets_are_encrypted_in_etcd(cluster):
    (control_plane,) = cluster.instances("control-plane-a")
    cluster.kubectl("create", "secret", "generic", "sealed", "--from-literal=word=xylophone")
    stored = cluster.etcdctl(control_plane, "get /registry/secrets/default/sealed")
    assert "k8s:enc:" in stored
    assert "xylophone" not in stored


def test_a_worker_reaches_neither_the_keys_nor_etcd(cluster):
    (worker,) = cluster.instances("by-id")
    ((control_plane, instance),) = cluster.instances("control-plane-a").items()
    its_config = cluster.on(control_plane, f"{NODE_LIBRARY}; echo $CONFIG_KEY").strip()
    for key in ("config/keys", its_config):
        assert cluster.on(control_plane, f"{NODE_LIBRARY}; s3_get {key} | wc -c") != "0\n"
        with pytest.raises(CommandFailed, match="AccessDenied"):
            cluster.on(worker, f"{NODE_LIBRARY}; s3_get {key}")

    connect = f"timeout 3 bash -c ': </dev/tcp/{instance['PrivateIpAddress']}/$port'"
    script = f"for port in 443 2379 2380; do export port; {connect} && echo $port; done; true"
    assert cluster.on(worker, script).split() == ["443"]


def test_a_pod_beside_etcd_does_not_reach_it(cluster):
    (instance,) = cluster.instances("control-plane-a").values()
    anywhere = {"tolerations": [{"operator": "Exists"}], **in_group("control-plane-a")}
    cluster.create(workloads.idle("beside", **anywhere))
    workloads.await_ready(cluster, "beside")
    connect = f"nc -w 2 {instance['PrivateIpAddress']} $port </dev/null"
    script = f"for port in 443 2379 2380; do {connect} && echo $port; done; true"
    assert cluster.kubectl("exec", "deployment/beside", "--", "sh", "-c", script).split() == ["443"]
    cluster.kubectl("delete", "deployment", "beside")


def test_only_the_health_checks_answer_anonymous_callers(cluster):
    (worker,) = cluster.instances("by-id")
    ask = "curl -sk -o /dev/null -w '%{http_code} ' https://$API_HOST/$path"
    script = f"{NODE_LIBRARY}; for path in livez readyz version api; do {ask}; done"
    assert cluster.on(worker, script).split() == ["200", "200", "401", "401"]


def test_a_worker_stops_dialling_an_address_that_does_not_answer(cluster):
    (worker,) = cluster.instances("by-id")

    def dialled():
        return set(cluster.on(worker, "awk '/ api.internal/ { print $1 }' /etc/hosts").split())

    eventually("every zone's address", lambda: len(dialled()) == 3)
    lost, *others = dialled()
    cluster.on(worker, f"iptables -A OUTPUT -d {lost} -j DROP")
    eventually("the lost address to go", lambda: dialled() == set(others))
    cluster.on(worker, f"iptables -D OUTPUT -d {lost} -j DROP")


def test_the_api_gets_a_new_name_under_the_key_that_it_has(cluster):
    (control_plane,) = cluster.instances("control-plane-a")
    key = f"{NODE_LIBRARY}; sha256sum <$PKI/apiserver.key"
    before = cluster.on(control_plane, key)
    cluster.on(control_plane, f"{NODE_LIBRARY}; add_api_name new.lab.test")
    for name in ("new.lab.test", "$API_HOST", "127.0.0.1"):
        ask = f"curl -fs --cacert $PKI/ca.crt --connect-to ::127.0.0.1: https://{name}/livez"
        eventually(name, lambda ask=ask: cluster.on(control_plane, f"{NODE_LIBRARY}; {ask}"))
    assert cluster.on(control_plane, key) == before


def test_coredns_runs_on_two_nodes_and_the_system_has_a_reserve(cluster):
    def hosts():
        pods = cluster.get("pods", "--namespace=kube-system", "--selector=k8s-app=kube-dns")
        return [pod["spec"].get("nodeName") for pod in pods["items"]]

    eventually("two replicas apart", lambda: len(set(hosts()) - {None}) == len(hosts()) == 2)
    for node in cluster.nodes().values():
        whole, left = (int(node["status"][it]["memory"][:-2]) for it in ("capacity", "allocatable"))
        assert whole - left >= 512 * 1024


def test_a_pod_cannot_get_its_nodes_role(cluster):
    request = (
        "PUT /latest/api/token HTTP/1.0\\r\\nX-aws-ec2-metadata-token-ttl-seconds: 9\\r\\n\\r\\n"
    )
    script = f"(printf '{request}'; sleep 2) | timeout 5 nc {METADATA_ADDRESS} 80; true"
    cluster.create(workloads.idle("plain"), workloads.idle("on-host", hostNetwork=True))
    workloads.await_ready(cluster, "plain", "on-host")

    def answer(pod):
        return cluster.kubectl("exec", f"deployment/{pod}", "--", "sh", "-c", script)

    eventually("a token on the host's network", lambda: "200 OK" in answer("on-host"))
    assert answer("plain") == ""
    cluster.kubectl("delete", "deployment", "plain", "on-host")


def test_a_worker_that_asks_for_another_nodes_name_is_refused(cluster):
    (worker,) = cluster.instances("by-ip")
    (victim,) = cluster.instances("by-id")
    prepare = f"""{NODE_LIBRARY}
        me=$(caller)
        echo "config $CONFIG_KEY" > request
        openssl req -new -key $PKI/kubelet-client.key -subj /CN={victim} >> request
    """
    with pytest.raises(CommandFailed, match="AccessDenied"):
        cluster.on(worker, f'{prepare} s3_put "join/requests/${{me%:*}}:{victim}" request')
    (denial,) = eventually("the denial to be logged", cluster.new_denials)
    assert denial["iam_action"] == "s3:PutObject"

    cluster.on(worker, f'{prepare} s3_put "join/requests/$me" request')
    read = f'{NODE_LIBRARY}; s3_get "join/answers/$(caller)"'
    answer = eventually("the control plane's answer", lambda: cluster.on(worker, read))
    assert answer.startswith("refused: an instance can ask only for itself")
    assert "CERTIFICATE" not in answer

    header = "-H Content-Type:application/merge-patch+json"
    patch = """-d '{"metadata": {"labels": {"stolen": "yes"}}}'"""
    with pytest.raises(CommandFailed, match="is not allowed to modify node"):
        cluster.on(worker, f"{NODE_LIBRARY}; kube PATCH /api/v1/nodes/{victim} {header} {patch}")


def test_a_node_that_lost_a_label_fails_validation_until_it_asks_again(cluster):
    (worker,) = cluster.instances("by-id")
    label = "node-role.kubernetes.io/node"
    cluster.kubectl("label", "node", worker, f"{label}-")
    assert "has not been given its labels" in cluster.kedger("validate", "cluster", status=2)
    cluster.on(worker, f"{NODE_LIBRARY}; send_request $(caller)")
    eventually("the label", lambda: label in cluster.nodes()[worker]["metadata"]["labels"])


def test_a_group_grows_onto_the_address_of_a_dead_node(cluster):
    ((dead, instance),) = cluster.instances("by-ip").items()
    (control_plane,) = cluster.instances("control-plane-a")
    pods = cluster.get("pods", "--namespace=kube-system")["items"]
    (controller,) = [pod for pod in pods if "cloud-controller" in pod["metadata"]["name"]]
    task = controller["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    group = cluster.scaling_group("by-ip")["AutoScalingGroupName"]

    # With the cloud controller held still, the dead Node stays until the boot scripts remove it.
    cluster.on(control_plane, f"ctr --namespace k8s.io tasks pause {task}")
    try:
        cluster.autoscaling.update_auto_scaling_group(
            AutoScalingGroupName=group, MinSize=0, DesiredCapacity=0
        )
        eventually("the instance to end", lambda: not cluster.instances("by-ip"))
        (NEXT_ADDRESSES / instance["SubnetId"]).write_text(instance["PrivateIpAddress"])
        assert dead in cluster.nodes()
        cluster.resize("by-ip", 2)
        cluster.apply()
        eventually(
            "two new nodes", lambda: len(cluster.nodes().keys() & cluster.instances("by-ip")) == 2
        )
    finally:
        cluster.on(control_plane, f"ctr --namespace k8s.io tasks resume {task}")
    cluster.validate()

    nodes = cluster.nodes()
    assert nodes.keys() == cluster.instances().keys()
    assert ip_name(instance) in {node["metadata"]["name"] for node in nodes.values()}
    cluster.resize("by-ip", 1)
    cluster.apply()
    cluster.validate()
    assert len(cluster.instances("by-ip")) == 1


def test_a_corrupt_download_stops_the_boot(cluster):
    kubelet = cluster.mirror / f"release/v{NEW_VERSION}/bin/linux/amd64/kubelet"
    genuine = kubelet.readlink()
    kubelet.unlink()
    kubelet.write_bytes(genuine.read_bytes() + b"\0")
    cluster.terminate(*cluster.instances("by-id"))
    (victim,) = eventually("a replacement", lambda: cluster.instances("by-id"))
    try:
        eventually("the boot to stop", lambda: "checksum mismatch" in cluster.console(victim))
        assert cluster.on(victim, "find /usr /opt -name kubelet -size +1M") == ""
        assert victim not in cluster.nodes()
        verdict = cluster.kedger("validate", "cluster", status=2)
        assert victim in verdict
        assert "checksum mismatch" in verdict
    finally:
        kubelet.unlink()
        kubelet.symlink_to(genuine)
    cluster.validate()
    assert victim in cluster.nodes()


def test_the_only_control_plane_comes_back_with_its_data_and_keys(cluster):
    cluster.kubectl("create", "secret", "generic", "old", "--from-literal=word=quince")
    token = cluster.kubectl("create", "token", "default").strip()
    (lost,) = cluster.instances("control-plane-a")

    cluster.terminate(lost)
    cluster.validate()

    assert lost not in cluster.instances()
    assert base64.b64decode(cluster.get("secret", "old")["data"]["word"]) == b"quince"
    cluster.kubectl("config", "set-credentials", "old-token", f"--token={token}")
    who = cluster.kubectl("--user=old-token", "auth", "whoami")
    assert "system:serviceaccount:default:default" in who
    # Controllers resume later than the API does, and only new pods show that they have.
    cluster.kubectl("delete", "deployment", "far", "near", "--ignore-not-found")
    assert [call_across_nodes(cluster)] == list(cluster.instances("by-id"))
    eventually("the lost Node to go", lambda: lost not in cluster.nodes())


def test_nodes_survive_a_power_cut_while_aws_is_down(cluster):
    before = {name: node["status"]["nodeInfo"]["bootID"] for name, node in cluster.nodes().items()}
    restarted = [*cluster.instances("control-plane-a"), *cluster.instances("by-ip")]
    for instance in restarted:
        cluster.on(instance, WITHOUT_AWS)
        os.kill(int((INSTANCES / instance / "pid").read_text()), signal.SIGKILL)

    def booted_again():
        nodes = cluster.nodes()
        return all(
            nodes[name]["status"]["nodeInfo"]["bootID"] != before[name] for name in restarted
        )

    eventually("both nodes to report a new boot", booted_again)
    assert [call_across_nodes(cluster)] == list(cluster.instances("by-id"))
    for instance in restarted:
        cluster.on(instance, f"systemctl disable no-aws; iptables -D {AWS_RULE}")
    cluster.validate()
    assert [call_across_nodes(cluster)] == list(cluster.instances("by-id"))
