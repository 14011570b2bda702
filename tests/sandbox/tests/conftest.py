import itertools
import json
import os
import time
from contextlib import contextmanager
from functools import cached_property

import boto3
import pytest
import urllib3
from botocore.config import Config
from botocore.exceptions import ClientError

from sandbox import Hooks, Sandbox

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)

SESSION = boto3.Session()
SERIALS = itertools.count(100_000_000_000)
UBUNTU = "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id"
EC2_TRUST = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}}


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


def tagged(kind, **tags):
    return [{"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}]


@contextmanager
def refused(code, text=""):
    with pytest.raises(ClientError) as caught:
        yield caught
    assert caught.value.response["Error"]["Code"] == code
    assert text in caught.value.response["Error"].get("Message", "")


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:.*does not match an error shape")


class Recorder(Hooks):
    def __init__(self):
        self.events = []

    def instance_launched(self, region, instance, user_data):
        self.events.append(("launched", instance["InstanceId"], user_data))

    def instance_terminated(self, region, instance_id):
        self.events.append(("terminated", instance_id))

    def volume_attached(self, region, volume_id, instance_id):
        self.events.append(("attached", volume_id, instance_id))

    def volume_detached(self, region, volume_id, instance_id):
        self.events.append(("detached", volume_id, instance_id))


class Aws:
    """A fresh account, with boto3 clients as attributes and shortcuts for common set-up."""

    def __init__(self, sandbox, region="eu-west-1"):
        self.sandbox, self.region, self.id = sandbox, region, str(next(SERIALS))

    def client(
        self, service, key=None, secret="sandbox", token=None, region=None, timeout=30, app=None
    ):
        # Like the Rust SDK, these send whatever they are given.
        config = Config(
            retries={"total_max_attempts": 1},
            parameter_validation=False,
            read_timeout=timeout,
            proxies={},
            user_agent_appid=app,
        )
        return SESSION.client(
            service,
            region or self.region,
            endpoint_url=self.sandbox.url,
            aws_access_key_id=key or f"SANDBOX{self.id}",
            aws_secret_access_key=secret,
            aws_session_token=token,
            config=config,
        )

    def __getattr__(self, service):
        setattr(self, service, self.client(service))
        return getattr(self, service)

    def control(self, method, path, body=None, status=200):
        reply = urllib3.request(method, f"{self.sandbox.url}/_sandbox/{self.id}/{path}", json=body)
        assert reply.status == status, reply.data
        return reply.json()

    def faults(self, **faults):
        self.control("PUT", "faults", faults)

    def snapshot(self):
        return self.control("GET", "snapshot")

    @cached_property
    def vpc(self):
        return self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    @cached_property
    def gateway(self):
        gateway = self.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        self.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=self.vpc)
        return gateway

    @cached_property
    def subnets(self):
        return [
            self.ec2.create_subnet(
                VpcId=self.vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=self.region + zone
            )["Subnet"]["SubnetId"]
            for n, zone in enumerate("ab")
        ]

    @cached_property
    def image(self):
        return self.ssm.get_parameter(Name=UBUNTU)["Parameter"]["Value"]

    def security_group(self, name="nodes"):
        made = self.ec2.create_security_group(GroupName=name, Description=name, VpcId=self.vpc)
        return made["GroupId"]

    def nat_gateway(self):
        assert self.gateway
        address = self.ec2.allocate_address()["AllocationId"]
        made = self.ec2.create_nat_gateway(SubnetId=self.subnets[0], AllocationId=address)
        return made["NatGateway"]["NatGatewayId"], address

    def profile(self, *statements, name="nodes"):
        trust = policy(EC2_TRUST | {"Action": "sts:AssumeRole"})
        self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)
        if statements:
            document = policy(*statements)
            self.iam.put_role_policy(RoleName=name, PolicyName=name, PolicyDocument=document)
        self.iam.create_instance_profile(InstanceProfileName=name)
        self.iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        return {"Name": name}

    def bucket(self, name="state"):
        location = {"LocationConstraint": self.region}
        self.s3.create_bucket(Bucket=name, CreateBucketConfiguration=location)

    def template(self, name="nodes", **data):
        data = {"ImageId": self.image, "InstanceType": "m5.large"} | data
        made = self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        return {
            "LaunchTemplateId": made["LaunchTemplate"]["LaunchTemplateId"],
            "Version": "$Latest",
        }

    def create_group(self, size=1, **settings):
        if "MixedInstancesPolicy" not in settings and "LaunchTemplate" not in settings:
            settings["LaunchTemplate"] = self.template()
        defaults = {"MinSize": size, "MaxSize": 5, "VPCZoneIdentifier": ",".join(self.subnets)}
        self.autoscaling.create_auto_scaling_group(AutoScalingGroupName="g", **defaults | settings)

    def update_group(self, **settings):
        self.autoscaling.update_auto_scaling_group(AutoScalingGroupName="g", **settings)

    def group(self):
        return self.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"][0]

    def members(self):
        return [member["InstanceId"] for member in self.group()["Instances"]]

    def instance(self, instance_id):
        found = self.ec2.describe_instances(InstanceIds=[instance_id])
        return found["Reservations"][0]["Instances"][0]

    def launch(self, **data):
        defaults = {"ImageId": self.image, "InstanceType": "m5.large", "SubnetId": self.subnets[0]}
        made = self.ec2.run_instances(MinCount=1, MaxCount=1, **defaults | data)
        return made["Instances"][0]["InstanceId"]


@pytest.fixture(scope="session")
def hooks():
    return Recorder()


@pytest.fixture(scope="session")
def sandbox(hooks):
    with Sandbox(hooks=hooks) as sandbox:
        yield sandbox


@pytest.fixture
def aws(sandbox, hooks):
    hooks.events.clear()
    account = Aws(sandbox)
    yield account
    account.control("DELETE", "")
