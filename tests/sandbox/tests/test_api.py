"""What holds for every service: accounts, lists, errors, the log and the snapshot."""

import http.client
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox.tests.conftest import Aws, refused, tagged


def test_accounts_share_nothing_not_even_bucket_names(aws, sandbox):
    other = Aws(sandbox)
    for account in (aws, other):
        account.bucket()
    aws.s3.put_object(Bucket="state", Key="a", Body=b"")
    assert aws.vpc
    assert list(other.snapshot()) == ["bucket"]
    aws.control("DELETE", "")
    assert aws.snapshot() == {}
    with refused("AuthFailure"):
        aws.client("ec2", key="unknown").describe_vpcs()


def test_as_a_proxy_it_connects_to_nothing(sandbox):
    connection = http.client.HTTPConnection(sandbox.url.removeprefix("http://"))
    connection.request("CONNECT", "api.invalid:443")
    assert connection.getresponse().status == 403


def test_the_log_has_the_clients_calls_but_not_the_tests(aws):
    call = {"service": "s3", "action": "CreateBucket", "params": {"Bucket": "state"}}
    aws.control("POST", "call", call)
    s3 = aws.client("s3", region="us-east-1")
    s3.put_object(Bucket="state", Key="a/b", Body=b"text")
    with refused("404"):
        s3.head_object(Bucket="state", Key="c")

    fields = ("action", "iam_action", "key", "write", "status")
    assert [tuple(entry[field] for field in fields) for entry in aws.control("GET", "log")] == [
        ("PutObject", "s3:PutObject", "a/b", True, 200),
        ("HeadObject", "s3:GetObject", "c", False, 404),
    ]
    call |= {"action": "GetObject", "params": {"Bucket": "state", "Key": "a/b"}}
    assert aws.control("POST", "call", call)["Body"] == "text"
    call["params"]["Key"] = "c"
    assert aws.control("POST", "call", call, status=400)["code"] == "NoSuchKey"


def test_what_is_unimplemented_is_named_and_not_retryable(aws):
    with refused("SandboxUnimplemented", "StartInstanceRefresh") as caught:
        aws.autoscaling.start_instance_refresh(AutoScalingGroupName="g")
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 400
    with refused("InvalidParameterValue", "colour"):
        aws.ec2.describe_vpcs(Filters=[{"Name": "colour", "Values": ["red"]}])


@pytest.mark.parametrize(
    ("action", "params", "code"),
    [
        ("describe_nat_gateways", {"NatGatewayIds": ["nat-00000000"]}, "NatGatewayNotFound"),
        ("delete_nat_gateway", {"NatGatewayId": "nat-00000000"}, "NatGatewayNotFound"),
        (
            "delete_launch_template",
            {"LaunchTemplateId": "lt-00000000"},
            "InvalidLaunchTemplateId.NotFound",
        ),
        ("delete_tags", {"Resources": ["subnet-00000000"]}, "InvalidSubnetID.NotFound"),
        ("delete_security_group", {"GroupId": "sg-00000000"}, "InvalidGroup.NotFound"),
    ],
)
def test_not_found_codes(aws, action, params, code):
    with refused(code):
        getattr(aws.ec2, action)(**params)


def test_a_client_token_makes_a_retry_safe(aws):
    request = {"AvailabilityZone": "eu-west-1a", "ClientToken": "once"}
    assert len({aws.ec2.create_volume(**request, Size=1)["VolumeId"] for _ in range(2)}) == 1
    with refused("IdempotentParameterMismatch"):
        aws.ec2.create_volume(**request, Size=2)


def test_tag_filters_and_tag_limits(aws):
    (ours, _), _ = aws.nat_gateway(), aws.nat_gateway()
    aws.ec2.create_tags(Resources=[ours], Tags=[{"Key": "cluster", "Value": "a.example"}])
    for name, value in (("tag:cluster", "a.*"), ("tag-key", "cluster")):
        found = aws.ec2.describe_nat_gateways(Filter=[{"Name": name, "Values": [value]}])
        assert [gateway["NatGatewayId"] for gateway in found["NatGateways"]] == [ours]
    assert [tag["ResourceType"] for tag in aws.ec2.describe_tags()["Tags"]] == ["natgateway"]

    with refused("InvalidParameterValue"):
        aws.ec2.create_tags(Resources=[ours], Tags=[{"Key": "a", "Value": "x" * 257}])
    with refused("TagLimitExceeded"):
        aws.ec2.create_tags(Resources=[ours], Tags=[{"Key": f"k{n}"} for n in range(50)])
    aws.ec2.delete_tags(Resources=[ours], Tags=[{"Key": "cluster", "Value": "other"}])
    assert aws.ec2.describe_tags()["Tags"]


def test_pages_honour_their_size_and_its_bounds(aws):
    for _ in range(7):
        aws.ec2.create_volume(AvailabilityZone="eu-west-1a", Size=1)
    pages = aws.ec2.get_paginator("describe_volumes").paginate(MaxResults=5)
    assert [len(page["Volumes"]) for page in pages] == [5, 2]
    with refused("InvalidParameterValue"):
        aws.ec2.describe_route_tables(MaxResults=1000)
    with refused("InvalidParameterCombination"):
        aws.ec2.describe_instances(InstanceIds=["i-00000000"], MaxResults=5)
    with refused("ValidationError"):
        aws.autoscaling.describe_auto_scaling_groups(MaxRecords=101)


def build_a_bit_of_everything(aws):
    cluster_id = os.urandom(6).hex()
    tags = {"kedger.io/name": "main", "kedger.io/cluster-id": cluster_id}
    made = aws.ec2.create_vpc(CidrBlock="10.0.0.0/16", TagSpecifications=tagged("vpc", **tags))
    aws.vpc = made["Vpc"]["VpcId"]
    aws.nat_gateway()
    group = aws.elbv2.create_target_group(Name="api", Protocol="TCP", Port=443, VpcId=aws.vpc)
    template = aws.template(
        IamInstanceProfile=aws.profile(), SecurityGroupIds=[aws.security_group()]
    )
    aws.create_group(
        3, LaunchTemplate=template, TargetGroupARNs=[group["TargetGroups"][0]["TargetGroupArn"]]
    )
    aws.elbv2.create_load_balancer(Name="api", Type="network", Subnets=aws.subnets)
    aws.bucket()
    aws.s3.put_object(Bucket="state", Key=f"{cluster_id}/ca", Body=os.urandom(8))
    aws.iam.create_open_id_connect_provider(Url="https://issuer.example", ClientIDList=["sts"])
    aws.sqs.create_queue(QueueName="events", tags={"a": "b"})
    aws.events.put_rule(Name="spot", EventPattern='{"source": ["aws.ec2"]}')
    aws.events.put_targets(
        Rule="spot", Targets=[{"Id": "1", "Arn": f"arn:aws:sqs:eu-west-1:{aws.id}:events"}]
    )
    zone = aws.route53.create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"][
        "Id"
    ]
    record = {
        "Name": "api.example.com",
        "Type": "A",
        "TTL": 60,
        "ResourceRecords": [{"Value": "10.0.0.1"}],
    }
    changes = {"Changes": [{"Action": "UPSERT", "ResourceRecordSet": record}]}
    aws.route53.change_resource_record_sets(HostedZoneId=zone, ChangeBatch=changes)


def test_two_runs_have_the_same_anonymous_snapshot_until_one_drifts(aws, sandbox):
    other = Aws(sandbox)
    for account in (aws, other):
        build_a_bit_of_everything(account)
    assert aws.snapshot() == aws.snapshot() != other.snapshot()

    ours = aws.control("GET", "snapshot?anonymous=1")
    assert ours == other.control("GET", "snapshot?anonymous=1")
    assert ours.keys() >= {"queue", "event-rule", "record", "oidc-provider", "object"}
    assert ours["subnet"]["<subnet 10.0.0.0/24>"]["VpcId"] == "<vpc main>"
    assert len(ours["instance"]) == 3
    other.ec2.modify_vpc_attribute(VpcId=other.vpc, EnableDnsHostnames={"Value": True})
    assert ours != other.control("GET", "snapshot?anonymous=1")


def test_the_shell_forgets_real_settings_and_passes_on_the_exit_code():
    real = {"AWS_PROFILE": "prod", "KOPS_STATE_STORE": "s3://prod", "S3_SECRET_ACCESS_KEY": "prod"}
    script = (
        'kedger -c "import json, os; print(json.dumps(dict(os.environ)))"; sandbox-account; exit 3'
    )
    done = subprocess.run(
        [Path(__file__).parents[3] / "scripts/sandbox", "sh", "-c", script],
        env=os.environ | real | {"KEDGER_BIN": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    environment, account = done.stdout.splitlines()
    assert not real.keys() & json.loads(environment).keys()
    assert json.loads(environment)["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    assert account.split() == ["bucket", "kedger-state"]
