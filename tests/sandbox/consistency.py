"""Eventual consistency: for `invisible_ms`, a new resource is unlisted and not found."""

from collections.abc import Iterator
from typing import Any

from sandbox.model import AwsError, Call, Json
from sandbox.services import resources

# For each creating call, the field that identifies what it made.
_CREATED = {
    "AllocateAddress": "AllocationId",
    "AuthorizeSecurityGroupEgress": "SecurityGroupRuleId",
    "AuthorizeSecurityGroupIngress": "SecurityGroupRuleId",
    "CreateAutoScalingGroup": "AutoScalingGroupName",
    "CreateDhcpOptions": "DhcpOptionsId",
    "CreateInstanceProfile": "InstanceProfileName",
    "CreateInternetGateway": "InternetGatewayId",
    "CreateLaunchTemplate": "LaunchTemplateId",
    "CreateListener": "ListenerArn",
    "CreateLoadBalancer": "LoadBalancerArn",
    "CreateNatGateway": "NatGatewayId",
    "CreateNetworkInterface": "NetworkInterfaceId",
    "CreateRole": "RoleName",
    "CreateRouteTable": "RouteTableId",
    "CreateSecurityGroup": "GroupId",
    "CreateSubnet": "SubnetId",
    "CreateTargetGroup": "TargetGroupArn",
    "CreateVolume": "VolumeId",
    "CreateVpc": "VpcId",
    "CreateVpcEndpoint": "VpcEndpointId",
    "ImportKeyPair": "KeyPairId",
    "RunInstances": "InstanceId",
}
_LISTED_BY = {
    **{kind.list_key: kind.id_key for kind in resources.KINDS},
    "AutoScalingGroups": "AutoScalingGroupName",
    "InstanceProfiles": "InstanceProfileName",
    "LaunchTemplateVersions": "LaunchTemplateId",
    "Listeners": "ListenerArn",
    "LoadBalancers": "LoadBalancerArn",
    "RoleDetailList": "RoleName",
    "Roles": "RoleName",
    "TargetGroups": "TargetGroupArn",
}
_ELB_NOT_FOUND = {
    ":listener/": "ListenerNotFound",
    ":loadbalancer/": "LoadBalancerNotFound",
    ":targetgroup/": "TargetGroupNotFound",
}


def hide_created(call: Call, result: Json) -> None:
    account, field = call.region.account, _CREATED.get(call.action)
    if field and account.faults.invisible_ms:
        for name, value in _strings(result or call.params):
            if name == field:
                account.hide(field, value)


def refuse_hidden(call: Call) -> None:
    """Fails a call that names something which its service does not see yet."""
    account = call.region.account
    if not account.hidden_until:
        return
    for field, value in _strings(call.params):
        if field == _CREATED.get(call.action) or not account.is_hidden(field, value):
            continue
        if call.service == "ec2" and (kind := resources.kind_of(value)):
            raise kind.not_found(value)
        if call.service == "iam":
            raise AwsError("NoSuchEntity", f"{value} cannot be found.")
        for part, code in _ELB_NOT_FOUND.items():
            if call.service == "elbv2" and part in value:
                raise AwsError(code, f"'{value}' not found")


def without_hidden(call: Call, result: Json) -> Json:
    account = call.region.account
    if not account.hidden_until:
        return result
    visible = dict(result)
    for key in result.keys() & _LISTED_BY.keys():
        field = _LISTED_BY[key]
        items = [(item, (item.get("Instances") or [item])[0]) for item in result[key]]
        visible[key] = [
            item
            for item, instance in items
            if not account.is_hidden(field, item.get(field) or instance.get(field, ""))
        ]
    if call.service == "elbv2" and call.get("Names") and visible != result:
        code = call.action.removeprefix("Describe").removesuffix("s") + "NotFound"
        raise AwsError(code, f"'{call['Names']}' not found")
    return visible


def _strings(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    # AWS does not look up what a filter, a tag or a template's contents name.
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in ("Filters", "Filter", "Tags", "LaunchTemplateData"):
                yield from _strings(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, field)
    elif isinstance(value, str):
        yield field, value
