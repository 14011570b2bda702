"""Fills an account with other people's resources, quickly."""

import json
import secrets
from typing import Any

from sandbox.account import Region
from sandbox.emulator import ask
from sandbox.model import Json, tag_list
from sandbox.services import catalogue, images

PER_TEAM = 50
_TRUST = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Principal": {"Service": "ec2.amazonaws.com"},
            "Action": "sts:AssumeRole",
        }
    ],
}


def add(region: Region, count: int, tags: dict[str, str]) -> None:
    """Adds at least `count` resources, as teams with a network of their own each."""
    for _ in range(0, count, PER_TEAM):
        _add_team(region, f"team-{secrets.token_hex(3)}", tags)


def _add_team(region: Region, team: str, extra_tags: dict[str, str]) -> None:
    tags = tag_list({"Name": team} | extra_tags)

    def ec2(action: str, kind: str, **params: Any) -> Json:
        specifications = [{"ResourceType": kind, "Tags": tags}]
        return ask(region, "ec2", action, TagSpecifications=specifications, **params)

    zone, image = next(iter(catalogue.zones(region.name))), next(iter(images.available(region)))
    vpc = ec2("CreateVpc", "vpc", CidrBlock="10.200.0.0/16")["Vpc"]["VpcId"]
    ec2("CreateInternetGateway", "internet-gateway")
    ec2("AllocateAddress", "elastic-ip", Domain="vpc")
    for index in range(4):
        name, cidr = f"{team}-{index}", f"10.200.{index}.0/24"
        subnet = ec2("CreateSubnet", "subnet", VpcId=vpc, CidrBlock=cidr)["Subnet"]["SubnetId"]
        ec2("CreateRouteTable", "route-table", VpcId=vpc)
        ec2("CreateSecurityGroup", "security-group", VpcId=vpc, GroupName=name, Description=name)
        for _ in range(5):
            ec2("CreateVolume", "volume", AvailabilityZone=zone, Size=1)
    data = {"ImageId": image, "InstanceType": "m5.large"}
    ec2("CreateLaunchTemplate", "launch-template", LaunchTemplateName=team, LaunchTemplateData=data)
    ask(
        region,
        "autoscaling",
        "CreateAutoScalingGroup",
        AutoScalingGroupName=team,
        LaunchTemplate={"LaunchTemplateName": team},
        MinSize=2,
        MaxSize=2,
        VPCZoneIdentifier=subnet,
        Tags=tags,
    )
    trust = json.dumps(_TRUST)
    ask(region, "iam", "CreateRole", RoleName=team, AssumeRolePolicyDocument=trust, Tags=tags)
    ask(region, "iam", "CreateInstanceProfile", InstanceProfileName=team, Tags=tags)
    common = {"Name": team, "Tags": tags}
    ask(region, "elbv2", "CreateTargetGroup", Protocol="TCP", Port=443, VpcId=vpc, **common)
    private = {"Type": "network", "Scheme": "internal", "Subnets": [subnet]}
    ask(region, "elbv2", "CreateLoadBalancer", **private, **common)
