"""GuardDuty's runtime monitoring, which furnishes each VPC in which an instance runs."""

from sandbox.account import Region
from sandbox.emulator import ask
from sandbox.model import tag_list
from sandbox.services import instances
from sandbox.services.resources import SUBNET

CONDITION = "guardduty"


def _follow_instance(region: Region, instance_id: str) -> None:
    instance = region.instances[instance_id]
    if CONDITION not in region.account.strict or instance.state != "running":
        return
    vpc_id, service = instance.vpc_id, f"com.amazonaws.{region.name}.guardduty-data"
    endpoints = region.ec2.vpc_end_points.values()
    if any((it.vpc_id, it.service_name) == (vpc_id, service) for it in endpoints):
        return

    def create(action: str, kind: str, **params: object) -> str:
        tags = [{"ResourceType": kind, "Tags": tag_list({"GuardDutyManaged": "true"})}]
        made = ask(region, "ec2", action, VpcId=vpc_id, TagSpecifications=tags, **params)
        return made.get("GroupId", "")

    name = f"GuardDutyManagedSecurityGroup-{vpc_id}"
    group = create("CreateSecurityGroup", "security-group", GroupName=name, Description=name)
    # One subnet in each zone, and a private one if there is one.
    subnets = sorted(
        (subnet for subnet in SUBNET.stored(region).values() if subnet.vpc_id == vpc_id),
        key=lambda subnet: "kubernetes.io/role/elb" not in region.ec2.tags.get(subnet.id, {}),
    )
    create(
        "CreateVpcEndpoint",
        "vpc-endpoint",
        VpcEndpointType="Interface",
        ServiceName=service,
        SubnetIds=list({subnet.availability_zone: subnet.id for subnet in subnets}.values()),
        SecurityGroupIds=[group],
    )


instances.state_observers.append(_follow_instance)
