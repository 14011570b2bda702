"""Classic load balancers, which the cloud controller makes, and which hold interfaces too."""

from sandbox.emulator import handles, moto
from sandbox.model import Call, Json
from sandbox.services import interfaces, load_balancers

_DEFAULT_CHECK = {"Interval": 30, "Timeout": 5, "UnhealthyThreshold": 2, "HealthyThreshold": 10}


@handles("elb", "CreateLoadBalancer")
def create_balancer(call: Call) -> Json:
    region, name = call.region, call["LoadBalancerName"]
    scheme, groups = call.get("Scheme", "internet-facing"), call.get("SecurityGroups", [])
    load_balancers.check_name(name)
    subnets = load_balancers.checked_subnets(region, call.get("Subnets", []), scheme)
    load_balancers.checked_groups(region, groups, subnets[0].vpc_id)
    # Without a group, moto makes one of its own, which AWS does only in a default VPC.
    groups = groups or [region.ec2.get_default_security_group(subnets[0].vpc_id).id]
    result = moto(Call(region, "elb", call.action, call.params | {"SecurityGroups": groups}))
    port = call["Listeners"][0]["InstancePort"]
    check = {"LoadBalancerName": name, "HealthCheck": _DEFAULT_CHECK | {"Target": f"TCP:{port}"}}
    moto(Call(region, "elb", "ConfigureHealthCheck", check))
    for subnet in subnets:
        eni = interfaces.create(region, subnet, f"ELB {name}", groups, public=scheme != "internal")
        interfaces.mark_managed(region, eni, "interface", "amazon-elb")
    return result


@handles("elb", "DeleteLoadBalancer")
def delete_balancer(call: Call) -> None:
    moto(call)
    load_balancers.release_later(call.region, f"ELB {call['LoadBalancerName']}")
