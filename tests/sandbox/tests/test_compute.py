import base64
import gzip

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sandbox.tests.conftest import UBUNTU, Aws, refused, tagged


def encoded(data):
    return base64.b64encode(data).decode()


def test_images_follow_their_publishers_names_and_newest_build(aws):
    pattern = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-arm64-server-*"
    found = aws.ec2.describe_images(
        Owners=["099720109477"], Filters=[{"Name": "name", "Values": [pattern]}]
    )["Images"]
    assert [(i["Architecture"], i["RootDeviceName"]) for i in found] == [("arm64", "/dev/sda1")] * 3
    debian = aws.ssm.get_parameter(Name="/aws/service/debian/release/13/latest/amd64")
    [image] = aws.ec2.describe_images(ImageIds=[debian["Parameter"]["Value"]])["Images"]
    assert (image["OwnerId"], image["RootDeviceName"]) == ("136693071363", "/dev/xvda")

    before = aws.image
    aws.control("POST", "images", {"build": "20261001"})
    newest = aws.ssm.get_parameter(Name=UBUNTU)["Parameter"]["Value"]
    images = aws.ec2.describe_images(ImageIds=[before, newest])["Images"]
    assert [image["Name"][-8:] for image in images] == ["20260714", "20261001"]


def test_a_users_own_parameter_and_image(aws):
    image = aws.ec2.register_image(Name="mine", Architecture="arm64")["ImageId"]
    aws.ssm.put_parameter(Name="/images/node", Value=image, Type="String")
    assert aws.ssm.get_parameter(Name="/images/node")["Parameter"]["Value"] == image
    assert aws.ec2.describe_images(Owners=["self"])["Images"][0]["Architecture"] == "arm64"
    with refused("ParameterNotFound"):
        aws.ssm.get_parameter(Name="/images/other")


def test_instance_types_and_where_they_are_offered(sandbox):
    ec2 = Aws(sandbox, "us-east-1").ec2
    [kind] = ec2.describe_instance_types(InstanceTypes=["m7g.large"])["InstanceTypes"]
    assert kind["ProcessorInfo"]["SupportedArchitectures"] == ["arm64"]
    offerings = ec2.describe_instance_type_offerings(
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": ["m5.large"]}],
    )["InstanceTypeOfferings"]
    zones = {offering["Location"] for offering in offerings}
    assert ("us-east-1a" in zones, "us-east-1e" in zones) == (True, False)


def test_reserved_offerings_are_in_the_zones_that_have_the_type(sandbox):
    ec2 = Aws(sandbox, "us-east-1").ec2
    reply = ec2.describe_reserved_instances_offerings(InstanceType="m5.large")
    offered = {
        (o["InstanceType"], o["AvailabilityZone"]) for o in reply["ReservedInstancesOfferings"]
    }
    assert {kind for kind, _ in offered} == {"m5.large"}
    assert ("m5.large", "us-east-1a") in offered
    assert ("m5.large", "us-east-1e") not in offered


@pytest.mark.parametrize(
    ("region", "on_subnet", "in_template", "name"),
    [
        ("eu-west-1", "ip-name", None, "ip-10-0-0-4.eu-west-1.compute.internal"),
        ("eu-west-1", "resource-name", None, "{id}.eu-west-1.compute.internal"),
        ("us-east-1", "resource-name", "ip-name", "ip-10-0-0-4.ec2.internal"),
        ("us-east-1", "ip-name", "resource-name", "{id}.ec2.internal"),
    ],
)
def test_hostnames(sandbox, region, on_subnet, in_template, name):
    aws = Aws(sandbox, region)
    aws.ec2.modify_subnet_attribute(
        SubnetId=aws.subnets[0], PrivateDnsHostnameTypeOnLaunch=on_subnet
    )
    data = {"PrivateDnsNameOptions": {"HostnameType": in_template}} if in_template else {}
    aws.create_group(LaunchTemplate=aws.template(**data))

    instance = aws.instance(aws.members()[0])
    assert instance["PrivateDnsName"] == name.format(id=instance["InstanceId"])
    assert instance["PrivateDnsNameOptions"]["HostnameType"] == (in_template or on_subnet)


def test_an_instance_gets_everything_in_its_template(aws):
    group = aws.security_group()
    root = {"VolumeSize": 64, "VolumeType": "gp3", "Encrypted": True}
    template = aws.template(
        IamInstanceProfile=aws.profile(),
        NetworkInterfaces=[{"DeviceIndex": 0, "Groups": [group], "AssociatePublicIpAddress": True}],
        MetadataOptions={"HttpTokens": "required"},
        BlockDeviceMappings=[{"DeviceName": "/dev/sda1", "Ebs": root}],
        TagSpecifications=tagged("instance", a="template", b="template") + tagged("volume", v="1"),
    )
    aws.create_group(
        LaunchTemplate=template, Tags=[{"Key": "a", "Value": "group", "PropagateAtLaunch": True}]
    )

    [instance], [volume] = (aws.snapshot()[kind].values() for kind in ("instance", "volume"))
    assert instance["IamInstanceProfile"]["Arn"].endswith("/nodes")
    assert [item["GroupId"] for item in instance["SecurityGroups"]] == [group]
    assert instance["PublicIpAddress"]
    assert instance["MetadataOptions"]["HttpTokens"] == "required"
    assert (instance["Tags"]["a"], instance["Tags"]["b"]) == ("group", "template")
    assert (volume["Size"], volume["Encrypted"], volume["Tags"]) == (64, True, {"v": "1"})


def test_each_instance_keeps_the_version_and_user_data_it_was_launched_with(aws, hooks):
    first, second = b"#!/bin/sh\n", gzip.compress(b"second")
    aws.create_group(LaunchTemplate=aws.template(UserData=encoded(first)))
    aws.ec2.create_launch_template_version(
        LaunchTemplateName="nodes",
        SourceVersion="1",
        LaunchTemplateData={"UserData": encoded(second)},
    )
    aws.update_group(MinSize=2)

    assert [m["LaunchTemplate"]["Version"] for m in aws.group()["Instances"]] == ["1", "2"]
    old, new = aws.members()
    assert {"Key": "aws:ec2launchtemplate:version", "Value": "2"} in aws.instance(new)["Tags"]
    assert hooks.events == [("launched", old, first), ("launched", new, second)]
    attribute = aws.ec2.describe_instance_attribute(InstanceId=new, Attribute="userData")
    assert attribute["UserData"]["Value"] == encoded(second)


def test_the_latest_versions_of_all_templates_come_in_one_call(aws):
    for name in ("one", "two"):
        aws.ec2.create_launch_template(
            LaunchTemplateName=name,
            LaunchTemplateData={"InstanceType": "m5.large"},
            TagSpecifications=tagged("launch-template", a="b"),
        )
    aws.ec2.create_launch_template_version(
        LaunchTemplateName="two", LaunchTemplateData={"KeyName": "k"}
    )

    found = aws.ec2.describe_launch_template_versions(Versions=["$Latest"])[
        "LaunchTemplateVersions"
    ]
    assert [(v["VersionNumber"], v["DefaultVersion"], v["LaunchTemplateData"]) for v in found] == [
        (1, True, {"InstanceType": "m5.large"}),
        (2, False, {"KeyName": "k"}),
    ]
    deleted = aws.ec2.delete_launch_template_versions(LaunchTemplateName="two", Versions=["1", "2"])
    assert [v["VersionNumber"] for v in deleted["SuccessfullyDeletedLaunchTemplateVersions"]] == [2]


def test_user_data_is_limited(aws):
    with refused("InvalidUserData.Malformed"):
        aws.template(UserData=encoded(b"x" * 16385))


def test_a_volume_attaches_once_in_its_zone_and_outlives_the_instance(aws, hooks):
    near, far = aws.launch(), aws.launch(SubnetId=aws.subnets[1])
    volume = aws.ec2.create_volume(AvailabilityZone="eu-west-1a", Size=20, VolumeType="gp3")
    assert (volume["Iops"], volume["Throughput"]) == (3000, 125)
    attachment = {"VolumeId": volume["VolumeId"], "Device": "/dev/xvdu"}

    with refused("InvalidVolume.ZoneMismatch"):
        aws.ec2.attach_volume(InstanceId=far, **attachment)
    aws.ec2.attach_volume(InstanceId=near, **attachment)
    with refused("VolumeInUse"):
        aws.ec2.attach_volume(InstanceId=near, **attachment)
    aws.ec2.terminate_instances(InstanceIds=[near, far])

    assert [v["State"] for v in aws.ec2.describe_volumes()["Volumes"]] == ["available"]
    assert [event[0] for event in hooks.events if near in event] == [
        "launched",
        "attached",
        "terminated",
        "detached",
    ]


def test_a_volume_only_grows(aws):
    volume = aws.ec2.create_volume(AvailabilityZone="eu-west-1a", Size=20)["VolumeId"]
    with refused("InvalidParameterValue"):
        aws.ec2.modify_volume(VolumeId=volume, Size=10)
    aws.ec2.modify_volume(VolumeId=volume, Size=30, VolumeType="gp3")
    [volume] = aws.ec2.describe_volumes()["Volumes"]
    assert (volume["Size"], volume["Iops"], volume["Throughput"]) == (30, 3000, 125)


def test_key_pairs(aws):
    key = (
        Ed25519PrivateKey.generate()
        .public_key()
        .public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    )
    made = aws.ec2.import_key_pair(KeyName="admin", PublicKeyMaterial=key + b" me@laptop")
    assert len(base64.b64decode(made["KeyFingerprint"])) == 32
    assert "PublicKey" not in aws.ec2.describe_key_pairs()["KeyPairs"][0]
    [pair] = aws.ec2.describe_key_pairs(IncludePublicKey=True)["KeyPairs"]
    assert pair["PublicKey"] == f"{key.decode()} admin\n"

    aws.ec2.delete_key_pair(KeyPairId=made["KeyPairId"])
    assert aws.snapshot() == {}


def test_console_output(aws):
    instance = aws.launch()
    aws.sandbox.set_console_output(aws.id, aws.region, instance, "step failed")
    assert aws.ec2.get_console_output(InstanceId=instance)["Output"] == "step failed"
