"""Quotas, as the `quotas` fault sets them. They are reported, and not enforced."""

from sandbox.emulator import handles
from sandbox.model import Call, Json

AMPLE = 1_000_000
_GROUPS_PER_REGION = "L-CDE20ADC"


@handles("service-quotas", "GetServiceQuota")
def get_quota(call: Call) -> Json:
    value = call.region.faults.quotas.get(call["QuotaCode"], AMPLE)
    return {"Quota": call.pick("ServiceCode", "QuotaCode") | {"Value": float(value)}}


@handles("autoscaling", "DescribeAccountLimits")
def describe_limits(call: Call) -> Json:
    return {
        "MaxNumberOfAutoScalingGroups": call.region.faults.quotas.get(_GROUPS_PER_REGION, AMPLE),
        "NumberOfAutoScalingGroups": len(call.region.groups),
    }
