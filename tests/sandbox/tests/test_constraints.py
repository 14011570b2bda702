import pytest
from botocore import xform_name
from moto.core.utils import get_service_model

from sandbox import constraints, wire
from sandbox.tests.conftest import refused

HOOK = {"AutoScalingGroupName": "g", "LifecycleHookName": "a.b"}
RECORD = {"Name": "a.test", "Type": "A", "TTL": -1}
CHANGES = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": RECORD}]}


def template(**data):
    return {"LaunchTemplateName": "nodes", "LaunchTemplateData": data}


# fmt: off
@pytest.mark.parametrize(("service", "action", "params", "code", "text"), [
    ("autoscaling", "PutLifecycleHook", HOOK, "ValidationError", "LifecycleHookName"),
    ("autoscaling", "DeleteAutoScalingGroup", {"AutoScalingGroupName": "a\x01"},
        "ValidationError", "pattern"),
    ("ec2", "CreateLaunchTemplate", template(MetadataOptions={"HttpTokens": "yes"}),
        "InvalidParameterValue", "LaunchTemplateData.MetadataOptions.HttpTokens"),
    ("ec2", "CreateLaunchTemplate", template(ImageId="a") | {"VersionDescription": "x" * 256},
        "InvalidParameterValue", "less than or equal to 255"),
    ("ec2", "DeleteVpc", {}, "MissingParameter", "VpcId"),
    ("elbv2", "AddTags", {"ResourceArns": ["a"], "Tags": [{"Key": "a\tb"}]},
        "ValidationError", "Tags.1.Key"),
    ("events", "PutRule", {"Name": "a:b"}, "ValidationException", "pattern"),
    ("iam", "GetRole", {"RoleName": "r" * 65}, "ValidationError", "less than or equal to 64"),
    ("route53", "ChangeResourceRecordSets", {"HostedZoneId": "Z1", "ChangeBatch": CHANGES},
        "InvalidInput", "TTL"),
    ("s3", "PutObject", {"Bucket": "state", "Key": "k", "ACL": "open"}, "InvalidArgument", "ACL"),
    ("s3", "PutBucketTagging", {"Bucket": "state", "Tagging": {"TagSet": [{"Key": "k"}]}},
        "InvalidArgument", "not be null"),
    ("sqs", "CreateQueue", {"QueueName": "q", "Attributes": {"Colour": "red"}},
        "InvalidParameterValue", "enum"),
    ("ssm", "GetParameter", {"Name": ""}, "ValidationException", "greater than or equal to 1"),
])
# fmt: on
def test_a_request_that_breaks_its_model_is_refused(aws, service, action, params, code, text):
    with refused(code, text):
        getattr(aws.client(service), xform_name(action))(**params)


@pytest.mark.parametrize("service", wire.PROTOCOLS)
def test_no_pattern_is_skipped(service):
    model = get_service_model(service)
    patterns = {model.shape_for(name).metadata.get("pattern") for name in model.shape_names}
    for pattern in patterns - {None}:
        assert constraints.matches(pattern, "é") in (True, False)


def test_javas_classes_keep_their_meaning():
    tag = r"^([\p{L}\p{Z}\p{N}_.:/=+\-@]*)$"
    assert constraints.matches(tag, "équipe\u00a0٣ 東京")
    assert not any(constraints.matches(tag, text) for text in ("a,b", "€", "a\n", "😀"))
    assert constraints.matches(r"[\u0020-\uD7FF\uD800\uDC00-\uDBFF\uDFFF]*", "😀")
