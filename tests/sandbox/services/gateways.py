"""Internet gateways, NAT gateways and their addresses."""

from typing import Any

from sandbox.account import Region
from sandbox.emulator import handles, moto
from sandbox.model import AwsError, Call, Json
from sandbox.services import interfaces
from sandbox.services.resources import (
    ADDRESS,
    INTERNET_GATEWAY,
    NAT_GATEWAY,
    SUBNET,
    requested_tags,
)


def has_internet_gateway(region: Region, vpc_id: str) -> bool:
    return any(g.vpc and g.vpc.id == vpc_id for g in region.ec2.internet_gateways.values())


@handles("ec2", "AttachInternetGateway")
def attach_internet_gateway(call: Call) -> Json:
    gateway = INTERNET_GATEWAY.get(call.region, call["InternetGatewayId"])
    if not gateway.vpc and has_internet_gateway(call.region, call["VpcId"]):
        message = f"Network {call['VpcId']} already has an internet gateway attached"
        raise AwsError("InvalidParameterValue", message)
    return moto(call)


@handles("ec2", "DetachInternetGateway")
def detach_internet_gateway(call: Call) -> Json:
    gateway = INTERNET_GATEWAY.get(call.region, call["InternetGatewayId"])
    mapped = {eni.vpc_id for eni in call.region.ec2.enis.values() if eni.public_ip}
    if gateway.vpc and gateway.vpc.id in mapped:
        raise AwsError(
            "DependencyViolation",
            f"Network {gateway.vpc.id} has some mapped public address(es). "
            "Please unmap those public address(es) before detaching the gateway.",
        )
    return moto(call)


@ADDRESS.finisher
def _finish_address(region: Region, address: Any, item: Json) -> None:
    for name in ("InstanceId", "NetworkInterfaceId"):
        if not item[name]:
            del item[name]


@handles("ec2", "ReleaseAddress")
def release_address(call: Call) -> Json:
    if "AllocationId" in call.params and ADDRESS.get(call.region, call["AllocationId"]).eni:
        raise AwsError("InvalidIPAddress.InUse", f"Address {call['AllocationId']} is in use.")
    return moto(call)


@handles("ec2", "DisassociateAddress")
def disassociate_address(call: Call) -> Json:
    for address in call.region.ec2.addresses:
        is_managed = address.eni and address.eni.requester_managed
        if is_managed and address.association_id == call.get("AssociationId"):
            message = "You do not have permission to access the specified resource."
            raise AwsError("AuthFailure", message)
    return moto(call)


@handles("ec2", "DescribeNatGateways")
def describe_nat_gateways(call: Call) -> Json:
    # Those of a VPC that is shared through RAM are hidden from its participants.
    found = NAT_GATEWAY.select(call)
    return {"NatGateways": [item for item in found if item["VpcId"] not in call.region.foreign]}


@handles("ec2", "CreateNatGateway")
def create_nat_gateway(call: Call) -> Json:
    region, ec2 = call.region, call.region.ec2
    subnet, kind = SUBNET.get(region, call["SubnetId"]), call.get("ConnectivityType", "public")
    if kind == "public" and "AllocationId" not in call.params:
        raise AwsError("MissingParameter", "The request must include the AllocationId parameter.")
    address = ADDRESS.get(region, call["AllocationId"]) if kind == "public" else None
    failure = _nat_failure(region, subnet, address)
    gateway = ec2.create_nat_gateway(subnet.id, None, requested_tags(call, "natgateway"), kind)
    # moto's own interface has an address outside the subnet, and the default group.
    interfaces.release(region, gateway._eni)
    gateway.address_set = [{"AllocationId": call.get("AllocationId")}]
    if failure:
        gateway.state = "failed"
        region.overlay[gateway.id].update(FailureCode=failure[0], FailureMessage=failure[1])
    else:
        _connect_nat(region, gateway, subnet, address)
    region.hold(gateway.id, "pending", region.faults.pending_ms)
    return {"NatGateway": NAT_GATEWAY.describe(region, gateway.id) | {"State": "pending"}}


def _nat_failure(region: Region, subnet: Any, address: Any) -> tuple[str, str] | None:
    """AWS accepts these requests, and fails the gateway afterwards."""
    if region.faults.failed_nat_gateways:
        region.faults.failed_nat_gateways -= 1
        return "InternalError", "Network interface is in an invalid state. Please try again."
    if address and address.eni:
        return (
            "Resource.AlreadyAssociated",
            f"Elastic IP address [{address.id}] is already associated",
        )
    if address and not has_internet_gateway(region, subnet.vpc_id):
        return "Gateway.NotAttached", f"Network {subnet.vpc_id} has no Internet gateway attached"
    return None


def _connect_nat(region: Region, gateway: Any, subnet: Any, address: Any) -> None:
    eni = interfaces.create(region, subnet, f"Interface for NAT Gateway {gateway.id}", [])
    gateway._eni, eni._group_set, eni.source_dest_check = eni, [], False
    interfaces.mark_managed(region, eni, "nat_gateway", "amazon-aws")
    details = gateway.address_set[0]
    details.update(NetworkInterfaceId=eni.id, PrivateIp=eni.private_ip_address, IsPrimary=True)
    if address:
        region.ec2.associate_address(eni=eni, allocation_id=address.id)
        details.update(PublicIp=address.public_ip, AssociationId=address.association_id)


@handles("ec2", "DeleteNatGateway")
def delete_nat_gateway(call: Call) -> Json:
    region = call.region
    gateway = NAT_GATEWAY.get(region, call["NatGatewayId"])

    def finish() -> None:
        gateway.state = "deleted"
        interfaces.release(region, gateway._eni)

    if gateway.state == "deleted":
        raise NAT_GATEWAY.not_found(gateway.id)
    if gateway.state != "deleting":
        gateway.state = "deleting"
        region.overlay[gateway.id].pop("State", None)
        region.account.after(region.faults.linger_ms, finish)
    return {"NatGatewayId": gateway.id}
