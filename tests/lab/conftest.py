import contextlib
import json
import os

import pytest

from lab.account import client
from lab.cluster import Cluster, CommandFailed
from lab.layout import DENIED_CALLS, INSTANCES, LOG, REGION
from lab.shaping import shape

running = []


@pytest.fixture(scope="module")
def launch():
    """`launch(cluster)` applies and validates a cluster, which lasts for the module's tests."""
    with contextlib.ExitStack() as clusters:
        yield lambda cluster: clusters.enter_context(launched(cluster))


@pytest.fixture(scope="session")
def cluster():
    """One control plane and a worker of each hostname type. Leave it as valid as you found it."""
    shared = Cluster("shared")
    shared.spec["subnets"][1]["hostnameType"] = "ip-name"
    shared.add_group("by-id", ["a"], 1, nodeLabels={"node-role.kubernetes.io/web": "", "tier": "1"})
    shared.add_group("by-ip", ["b"], 1, taints=["dedicated=batch:PreferNoSchedule"])
    shape(shared, "by-id")
    quota = {"name": "ETCD_QUOTA_BACKEND_BYTES", "value": str(48 << 20)}
    shared.spec["etcdClusters"][0]["manager"] = {"env": [quota]}
    bucket = shared.name.partition(".")[0]
    make_public_bucket(bucket)
    shared.spec["serviceAccountIssuerDiscovery"] = {
        "discoveryStore": f"s3://{bucket}/issuer",
        "enableAWSOIDCProvider": True,
    }
    with launched(shared):
        yield shared


def make_public_bucket(name):
    s3 = client("s3")
    s3.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": REGION})
    s3.delete_public_access_block(Bucket=name)
    anyone_reads = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{name}/*",
    }
    policy = {"Version": "2012-10-17", "Statement": [anyone_reads]}
    s3.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))


@contextlib.contextmanager
def launched(cluster):
    running.append(cluster)
    cluster.apply()
    cluster.validate()
    yield cluster
    running.remove(cluster)
    if not os.environ.get("KEDGER_LAB_KEEP"):
        (vpc,) = {instance["VpcId"] for instance in cluster.instances().values()}
        cluster.delete()
        assert not cluster.instances()
        # It could not go with a balancer or a security group of a controller's in it.
        assert vpc not in {each["VpcId"] for each in cluster.ec2.describe_vpcs()["Vpcs"]}
        groups = client("elbv2").describe_target_groups()["TargetGroups"]
        assert vpc not in {group["VpcId"] for group in groups}


@pytest.fixture(autouse=True)
def no_missing_permission():
    """Scripts retry or go on after most errors, so a denied call could otherwise go unseen."""
    yield
    denied = [call for cluster in running for call in cluster.new_denials()]
    assert denied == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections.append(("lab", LOG.read_text()[-3000:] + DENIED_CALLS.read_text()[-2000:]))
        for cluster in running:
            for instance in cluster.instances():
                with contextlib.suppress(FileNotFoundError):
                    console = (INSTANCES / instance / "console.log").read_text(errors="replace")
                    report.sections.append((f"console of {instance}", console[-2500:]))
            with contextlib.suppress(CommandFailed):
                listing = cluster.kubectl("get", "nodes,pods", "--all-namespaces", "-o", "wide")
                report.sections.append((cluster.name, listing))
    return report
