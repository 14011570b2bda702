"""Each built-in add-on does a job, under a role of its own and then under the control plane's."""

import base64
import json
import re
import secrets

import boto3
import pytest
from botocore.exceptions import ClientError

from lab import addons, workloads
from lab.account import client
from lab.cluster import eventually
from lab.conftest import launched, make_public_bucket
from lab.layout import ACCOUNT, AWS_ENDPOINT, REGION, STATE_BUCKET
from lab.real.conftest import DefaultCluster, await_volume
from lab.system import run

MAKERS = {
    "awsLoadBalancerController": addons.balancer_controller,
    "clusterAutoscaler": addons.autoscaler,
    "metricsServer": addons.metrics_server,
    "nodeTerminationHandler": addons.termination_handler,
}
WEBHOOK = "pod-identity-webhook"
READ_REPORTS = {
    "Effect": "Allow",
    "Action": "s3:GetObject",
    "Resource": f"arn:aws:s3:::{STATE_BUCKET}/reports/*",
}


@pytest.fixture(scope="module")
def cluster():
    cluster = DefaultCluster("addons")
    for zone in "bc":
        del cluster.groups[f"nodes-{REGION}{zone}"]
    spare = {"minSize": 0, "maxSize": 1, "nodeLabels": {"pool": "spare"}}
    cluster.groups["spare"] = cluster.groups[f"nodes-{REGION}a"] | spare
    bucket = cluster.name.partition(".")[0]
    make_public_bucket(bucket)
    reports = {
        "name": "reports",
        "namespace": "default",
        "aws": {"inlinePolicy": json.dumps([READ_REPORTS])},
    }
    cluster.spec["iam"] = {
        "useServiceAccountExternalPermissions": True,
        "serviceAccountExternalPermissions": [reports],
    }
    cluster.spec["serviceAccountIssuerDiscovery"] = {
        "discoveryStore": f"s3://{bucket}",
        "enableAWSOIDCProvider": True,
    }
    for field, make in MAKERS.items():
        if addon := make():
            addon.offer(cluster)
            cluster.spec[field] = {"enabled": True}
    if "clusterAutoscaler" in cluster.spec:
        cluster.spec["addonValues"]["cluster-autoscaler"] = {"cloudConfigPath": "/endpoints"}
    with launched(cluster):
        yield cluster


@pytest.fixture(scope="module", params=["own", "shared"])
def roles(request, cluster):
    wanted = request.param == "own"
    if cluster.spec["iam"]["useServiceAccountExternalPermissions"] != wanted:
        cluster.spec["iam"]["useServiceAccountExternalPermissions"] = wanted
        cluster.apply()

        def any_has_a_role():
            pods = cluster.get("pods", "--namespace=kube-system")["items"]
            return "AWS_ROLE_ARN" in json.dumps([pod["spec"] for pod in pods])

        eventually("the controllers to be replaced", lambda: not any_has_a_role())
        cluster.validate()
        # The old pods went on for a moment without their roles.
        cluster.new_denials()
    return request.param


def needs(cluster, field):
    if field not in cluster.spec:
        pytest.skip(f"{field} needs its programs in KEDGER_LAB_PROGRAMS")


def spare_node(cluster):
    """The instance that the autoscaler starts for a pod that fits nowhere else."""
    cluster.create(workloads.idle("picky", nodeSelector={"pool": "spare"}))
    workloads.await_ready(cluster, "picky")
    (instance,) = cluster.instances("spare")
    return instance


def start_webhook(cluster):
    """The test does cert-manager's part."""
    for kind in ("Issuer", "Certificate"):
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": "cert-manager.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        definition = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        cluster.create(
            workloads.resource(*definition, f"{kind.lower()}s.cert-manager.io", spec=spec)
        )
    key, certificate = cluster.directory / "webhook.key", cluster.directory / "webhook.crt"
    name = f"subjectAltName=DNS:{WEBHOOK}.kube-system.svc"
    request = ("req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=webhook")
    run("openssl", *request, "-addext", name, "-keyout", key, "-out", certificate)
    secret = ("secret", "tls", f"{WEBHOOK}-cert", f"--key={key}", f"--cert={certificate}")
    cluster.kubectl("create", "--namespace=kube-system", *secret)

    addons.identity_webhook().offer(cluster)
    cluster.spec["certManager"] = {"enabled": True, "managed": False}
    cluster.spec["podIdentityWebhook"] = {"enabled": True}
    # metrics-server would ask cert-manager for a certificate too.
    unchanged = {"tls": {"type": "metrics-server"}, "apiService": {"insecureSkipTLSVerify": True}}
    cluster.spec["addonValues"]["metrics-server"] = unchanged
    cluster.apply()
    bundle = base64.b64encode(certificate.read_bytes()).decode()
    trust = [
        {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": bundle}
        for index in range(2)
    ]
    patch = ("patch", "mutatingwebhookconfiguration", WEBHOOK, "--type=json")
    eventually("the webhook", lambda: cluster.kubectl(*patch, "--patch", json.dumps(trust)))
    cluster.validate()


def test_metrics_server_answers_top(cluster):
    def measured():
        return {
            line.split()[0]
            for line in cluster.kubectl("top", "nodes").splitlines()[1:]
            if "unknown" not in line
        }

    eventually("every node's usage", lambda: measured() == cluster.nodes().keys())
    assert "metrics-server" in eventually(
        "pods' usage", lambda: cluster.kubectl("top", "pod", "-A")
    )


def test_a_pod_gets_its_role_and_no_more(cluster):
    start_webhook(cluster)
    cluster.create(workloads.resource("v1", "ServiceAccount", "reports"))
    cluster.create(workloads.idle("reports", serviceAccountName="reports"))
    workloads.await_ready(cluster, "reports")
    form = "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleSessionName=pod"
    form += "&RoleArn=$AWS_ROLE_ARN&WebIdentityToken=$(cat $AWS_WEB_IDENTITY_TOKEN_FILE)"
    ask = f'wget -q -O - --post-data "{form}" {AWS_ENDPOINT}/'
    reply = cluster.kubectl("exec", "deployment/reports", "--", "sh", "-c", ask)
    key, secret, token = (
        re.search(f"<{name}>(.*?)<", reply)[1]
        for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")
    )
    s3 = boto3.Session(key, secret, token, REGION).client("s3", endpoint_url=AWS_ENDPOINT)
    client("s3").put_object(Bucket=STATE_BUCKET, Key="reports/today", Body=b"calm")
    assert s3.get_object(Bucket=STATE_BUCKET, Key="reports/today")["Body"].read() == b"calm"
    with pytest.raises(ClientError, match="AccessDenied"):
        s3.get_object(Bucket=STATE_BUCKET, Key=cluster.stored_key("config/keys"))


def test_the_ebs_controller_makes_a_volume_and_deletes_it(cluster, roles):
    volume = await_volume(cluster, roles)["VolumeId"]
    cluster.kubectl("delete", f"deployment/{roles}", f"pvc/{roles}", "--wait=false")
    query = {"Filters": [{"Name": "volume-id", "Values": [volume]}]}
    eventually("the volume to go", lambda: not cluster.ec2.describe_volumes(**query)["Volumes"])


def test_the_balancer_controller_makes_a_balancer(cluster, roles):
    pods, service = workloads.web(f"shop-{roles}", 1)
    service["spec"] |= {"type": "LoadBalancer", "loadBalancerClass": "service.k8s.aws/nlb"}
    prefix = "service.beta.kubernetes.io/aws-load-balancer"
    service["metadata"]["annotations"] = {
        f"{prefix}-scheme": "internet-facing",
        # The lab gives a balancer one public address, whose zone may have no worker.
        f"{prefix}-attributes": "load_balancing.cross_zone.enabled=true",
    }
    cluster.create(pods, service)
    host = workloads.await_balancer(cluster, "service", f"shop-{roles}")
    assert host.startswith("k8s-default-")
    assert workloads.await_answer(f"http://{host}/") in cluster.instances()


def test_the_autoscaler_grows_a_group_from_zero(cluster, roles):
    needs(cluster, "clusterAutoscaler")
    assert not cluster.instances("spare")
    spare_node(cluster)
    cluster.kubectl("scale", "deployment/picky", "--replicas=0")
    assert cluster.scaling_group("spare")["DesiredCapacity"] == 1


def test_the_termination_handler_drains_on_a_message(cluster, roles):
    needs(cluster, "clusterAutoscaler")
    needs(cluster, "nodeTerminationHandler")
    instance, group = spare_node(cluster), cluster.scaling_group("spare")["AutoScalingGroupName"]
    (hook,) = cluster.autoscaling.describe_lifecycle_hooks(AutoScalingGroupName=group)[
        "LifecycleHooks"
    ]
    # Otherwise the evicted pod would have the autoscaler start the next node.
    cluster.kubectl("delete", "deployment/picky")
    bare = workloads.idle("bare", nodeSelector={"pool": "spare"})["spec"]["template"]["spec"]
    cluster.create(workloads.resource("v1", "Pod", "bare", spec=bare))
    cluster.kubectl("wait", "--for=condition=Ready", "pod/bare", "--timeout=2m")
    cluster.autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=instance, ShouldDecrementDesiredCapacity=True
    )
    assert cluster.scaling_group("spare")["Instances"][0]["LifecycleState"] == "Terminating:Wait"

    event = {
        "version": "0",
        "id": secrets.token_hex(8),
        "source": "aws.autoscaling",
        "detail-type": "EC2 Instance-terminate Lifecycle Action",
        "account": ACCOUNT,
        "region": REGION,
        "time": "2026-01-01T00:00:00Z",
        "detail": {
            "LifecycleActionToken": "00000000-0000-4000-8000-000000000000",
            "AutoScalingGroupName": group,
            "LifecycleHookName": hook["LifecycleHookName"],
            "EC2InstanceId": instance,
            "LifecycleTransition": hook["LifecycleTransition"],
        },
    }
    sqs = client("sqs")
    (queue,) = sqs.list_queues(QueueNamePrefix=cluster.name.partition(".")[0])["QueueUrls"]
    sqs.send_message(QueueUrl=queue, MessageBody=json.dumps(event))
    eventually("the hook to be released", lambda: not cluster.instances("spare"))
    # A pod on a dead node would stay listed until its Node is removed.
    assert instance in cluster.nodes()
    assert not cluster.kubectl("get", "pod/bare", "--ignore-not-found")
    eventually("its Node to go", lambda: instance not in cluster.nodes())
