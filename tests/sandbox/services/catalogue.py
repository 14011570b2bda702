"""Zones and instance types, in every partition, with Local and Wavelength zones."""

from functools import cache
from typing import Any

from moto.ec2.models.availability_zones_and_regions import RegionsAndZonesBackend, Zone
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.utilities.utils import load_resource

from sandbox.emulator import handles
from sandbox.model import AwsError, Call, Json
from sandbox.services.filters import Filters

_EDGE_ZONES = {
    "us-east-1": [
        ("us-east-1-bos-1a", "use1-bos1-az1", "local-zone"),
        ("us-east-1-wl1-bos-wlz-1", "use1-wl1-bos-wlz1", "wavelength-zone"),
    ],
    "us-west-2": [
        ("us-west-2-lax-1a", "usw2-lax1-az1", "local-zone"),
        ("us-west-2-lax-1b", "usw2-lax1-az2", "local-zone"),
    ],
}
# Edge zones offer few types. These stand for them; they are not AWS's current lists.
_EDGE_TYPES = ("t3.medium", "t3.xlarge", "c5.2xlarge", "m5.large", "r5.2xlarge", "g4dn.2xlarge")


@cache
def zones(region: str) -> dict[str, Any]:
    """By name. They are also put in moto's table, where it looks up a subnet's zone."""
    known = RegionsAndZonesBackend.zones.setdefault(region, [])
    if not known:
        known += [Zone(f"{region}{x}", region, f"{region}-az{n}") for n, x in enumerate("abc", 1)]
    known += [Zone(name, region, id_, kind) for name, id_, kind in _EDGE_ZONES.get(region, [])]
    return {zone.name: zone for zone in known}


@cache
def offered_types(region: str) -> dict[str, frozenset[str]]:
    """By zone. Where moto has no data for an ordinary zone, it offers every type."""
    try:
        data = load_resource(
            f"ec2/resources/instance_type_offerings/availability-zone/{region}.json"
        )
    except FileNotFoundError:
        data = []
    return {
        name: frozenset(
            [item["InstanceType"] for item in data if item["Location"] == name]
            or (INSTANCE_TYPES if zone.zone_type == "availability-zone" else _EDGE_TYPES)
        )
        for name, zone in zones(region).items()
    }


@handles("ec2", "DescribeAvailabilityZones")
def describe_zones(call: Call) -> Json:
    known = zones(call.region.name)
    names = call.get("ZoneNames", [])
    if unknown := [name for name in names if name not in known]:
        raise AwsError("InvalidParameterValue", f"Invalid availability zone: {unknown}")
    items = (
        _describe_zone(zone, next(iter(known)))
        for zone in known.values()
        if zone.name in (names or known) and zone.zone_id in call.get("ZoneIds", [zone.zone_id])
    )
    return {"AvailabilityZones": Filters(call, "AvailabilityZone").select(items)}


def _describe_zone(zone: Any, parent: str) -> Json:
    is_edge = zone.zone_type != "availability-zone"
    group = zone.name.rstrip("ab") if is_edge else zone.region_name
    return {
        "ZoneName": zone.name,
        "ZoneId": zone.zone_id,
        "ZoneType": zone.zone_type,
        "RegionName": zone.region_name,
        "State": "available",
        "OptInStatus": "opted-in" if is_edge else "opt-in-not-required",
        "GroupName": group,
        "NetworkBorderGroup": group,
        "ParentZoneName": parent if is_edge else None,
    }


@handles("ec2", "DescribeInstanceTypeOfferings")
def describe_offerings(call: Call) -> Json:
    region, kind = call.region.name, call.get("LocationType", "region")
    by_location = offered_types(region)
    if kind == "region":
        by_location = {region: frozenset().union(*by_location.values())}
    elif kind == "availability-zone-id":
        by_location = {zones(region)[name].zone_id: types for name, types in by_location.items()}
    items = (
        {"InstanceType": name, "LocationType": kind, "Location": location}
        for location, types in by_location.items()
        for name in sorted(types)
    )
    return {"InstanceTypeOfferings": Filters(call, "InstanceTypeOffering").select(items)}


@handles("ec2", "DescribeReservedInstancesOfferings")
def describe_reserved_offerings(call: Call) -> Json:
    """One for each zone that has the type, without prices: kops asks only to learn the zones."""
    wanted = call.get("InstanceType")
    items = (
        {"InstanceType": name, "AvailabilityZone": zone, "Scope": "Availability Zone"}
        for zone, types in offered_types(call.region.name).items()
        if zone == call.get("AvailabilityZone", zone)
        for name in sorted(types & {wanted} if wanted else types)
    )
    return {"ReservedInstancesOfferings": Filters(call, "ReservedInstancesOffering").select(items)}


@handles("ec2", "DescribeInstanceTypes")
def describe_types(call: Call) -> Json:
    names = call.get("InstanceTypes", [])
    if len(names) > 100:
        raise AwsError("InvalidParameterValue", "At most 100 instance types can be named")
    if unknown := [name for name in names if name not in INSTANCE_TYPES]:
        message = f"The following supplied instance types do not exist: [{', '.join(unknown)}]"
        raise AwsError("InvalidInstanceType", message)
    items = (INSTANCE_TYPES[name] for name in names or INSTANCE_TYPES)
    return {"InstanceTypes": Filters(call, "InstanceTypeInfo").select(items)}


def architectures(instance_type: str) -> list[str]:
    return INSTANCE_TYPES[instance_type]["ProcessorInfo"]["SupportedArchitectures"]


def types_meeting(requirements: Json, architecture: str) -> list[str]:
    """The types within the CPU and memory bounds of `InstanceRequirements`, smallest first."""

    def size(name: str) -> tuple[int, int]:
        info = INSTANCE_TYPES[name]
        return info["VCpuInfo"]["DefaultVCpus"], info["MemoryInfo"]["SizeInMiB"]

    bounds = (requirements["VCpuCount"], requirements["MemoryMiB"])
    return [
        name
        for name in sorted(INSTANCE_TYPES, key=lambda name: (size(name), name))
        if architecture in architectures(name)
        and all(b["Min"] <= n <= b.get("Max", n) for b, n in zip(bounds, size(name), strict=True))
    ]
