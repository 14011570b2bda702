"""Every live resource of an account, by kind and id, in a form that can be compared."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from moto.events.models import events_backends
from moto.route53.models import route53_backends
from moto.sqs.models import sqs_backends

from sandbox import client
from sandbox.account import LOCK, Account, Region
from sandbox.model import Call, Json, tag_map, to_json
from sandbox.paging import everything
from sandbox.services import autoscaling, launch_templates, resources

Entry = tuple[str, str, Json]
"""Kind, id and description."""

_GONE = ("deleted", "failed", "terminated")
_ORDERED = ("Overrides", "TerminationPolicies")
_TAG_FIELDS = ("Tags", "TagSet")
_DOCUMENTS = ("AssumeRolePolicyDocument", "PolicyDocument", "Document")
# These change by themselves, or with the neighbours.
_VOLATILE = ("AvailableIpAddressCount", "AttachmentCount", "RoleLastUsed")


def take(account: Account) -> Json:
    kinds: defaultdict[str, Json] = defaultdict(dict)
    with LOCK:
        account.run_due_timers()
        regions = list(account.regions.values())
        one_per_partition = {region.partition: region for region in regions}.values()
        sources = [read(r) for r in regions for read in (_ec2, _groups, _balancers, _messaging)]
        sources += [read(r) for r in one_per_partition for read in (_iam, _s3, _route53)]
        for source in sources:
            for kind, resource_id, item in source:
                kinds[kind][resource_id] = _stable(item)
    return json.loads(to_json(kinds))


def _stable(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        kept = ((k, v) for k, v in value.items() if v is not None and k not in _VOLATILE)
        return {"Tags" if k in _TAG_FIELDS else k: _stable(v, k) for k, v in kept}
    if isinstance(value, list):
        if name in _TAG_FIELDS:
            return tag_map(value)
        items = [_stable(item) for item in value]
        return items if name in _ORDERED else sorted(items, key=to_json)
    if name in _DOCUMENTS:
        return _stable(json.loads(unquote(value) if value.startswith("%") else value))
    if name == "UserData":
        data = base64.b64decode(value)
        return (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode(errors="replace")
    return ",".join(sorted(value.split(","))) if name == "VPCZoneIdentifier" else value


def _read(region: Region, service: str, action: str, **params: Any) -> Json:
    return everything(Call(region, service, action, params))


def _ec2(region: Region) -> Iterator[Entry]:
    for kind in resources.KINDS:
        for resource_id, stored in kind.stored(region).items():
            if getattr(stored, "state", "") in _GONE or getattr(stored, "owner_id", "") == "AWS":
                continue
            item = kind.describe(region, resource_id, stored)
            if kind is resources.VPC:
                item["EnableDnsSupport"] = stored.enable_dns_support
                item["EnableDnsHostnames"] = stored.enable_dns_hostnames
                item["CidrBlockAssociationSet"] = [
                    block
                    for block in item["CidrBlockAssociationSet"]
                    if block["CidrBlockState"]["State"] == "associated"
                ]
            elif kind is resources.SECURITY_GROUP:
                del item["IpPermissions"], item["IpPermissionsEgress"]
            elif kind is resources.TEMPLATE:
                latest = launch_templates.version_of(stored, "$Latest")
                item["LaunchTemplateData"] = latest["LaunchTemplateData"]
                for number, version in stored["Versions"].items():
                    yield "launch-template-version", f"{resource_id}/{number}", version
            elif kind is resources.PEERING and item["Status"]["Code"] in _GONE:
                continue
            yield kind.name, resource_id, item
    for image_id, image in region.images.items():
        yield "image", image_id, image


def _groups(region: Region) -> Iterator[Entry]:
    for name, group in region.groups.items():
        item = autoscaling.describe(group) | {"LifecycleHooks": list(group.hooks.values())}
        item["TagsNotPropagated"] = [k for k, t in group.tags.items() if not t["PropagateAtLaunch"]]
        # The instances are listed on their own, with their group among their tags.
        del item["Instances"]
        yield "auto-scaling-group", name, item


def _balancers(region: Region) -> Iterator[Entry]:
    def tagged(kind: str, arn: str, item: Json) -> Entry:
        tags = region.elbv2.tagging_service.get_tag_dict_for_resource(arn)
        return kind, arn, item | {"Tags": tags}

    for item in _read(region, "elbv2", "DescribeLoadBalancers")["LoadBalancers"]:
        arn = item["LoadBalancerArn"]
        item["Attributes"] = region.elbv2.load_balancers[arn].attrs
        yield tagged("load-balancer", arn, item)
        for listener in _read(region, "elbv2", "DescribeListeners", LoadBalancerArn=arn)[
            "Listeners"
        ]:
            yield tagged("listener", listener["ListenerArn"], listener)
    for item in _read(region, "elbv2", "DescribeTargetGroups")["TargetGroups"]:
        group = region.elbv2.target_groups[item["TargetGroupArn"]]
        item["Attributes"] = {name: str(value) for name, value in group.attributes.items()}
        yield tagged("target-group", group.arn, item | {"Targets": list(group.targets.values())})
    for item in _read(region, "elb", "DescribeLoadBalancers")["LoadBalancerDescriptions"]:
        name = item["LoadBalancerName"]
        yield "classic-load-balancer", name, item | {"Tags": region.elb.load_balancers[name].tags}


def _messaging(region: Region) -> Iterator[Entry]:
    for name, queue in sqs_backends[region.account.id][region.name].queues.items():
        attributes = {k: v for k, v in queue.attributes.items() if not k.startswith("Approximate")}
        yield "queue", name, {"Attributes": attributes, "Tags": queue.tags}
    if region.name not in dict(events_backends[region.account.id]):
        return
    for rule in _read(region, "events", "ListRules")["Rules"]:
        rule |= _read(region, "events", "ListTargetsByRule", Rule=rule["Name"])
        rule |= _read(region, "events", "ListTagsForResource", ResourceARN=rule["Arn"])
        yield "event-rule", rule["Name"], rule


def _iam(region: Region) -> Iterator[Entry]:
    kinds = ["Role", "LocalManagedPolicy"]
    details = _read(region, "iam", "GetAccountAuthorizationDetails", Filter=kinds)
    for item in details["RoleDetailList"]:
        role = region.iam.roles[item["RoleId"]]
        del item["InstanceProfileList"]
        item |= {"Description": role.description, "MaxSessionDuration": role.max_session_duration}
        yield "role", role.name, item
    for item in details["Policies"]:
        yield "policy", item["Arn"].rpartition("/")[2], item
    for name, profile in region.iam.instance_profiles.items():
        roles = [role.name for role in profile.roles]
        yield "instance-profile", name, {"Arn": profile.arn, "Roles": roles, "Tags": profile.tags}
    for arn in region.iam.open_id_providers:
        item = _read(region, "iam", "GetOpenIDConnectProvider", OpenIDConnectProviderArn=arn)
        yield "oidc-provider", arn, item


def _s3(region: Region) -> Iterator[Entry]:
    for name, bucket in region.s3.buckets.items():
        block = bucket.public_access_block
        settings = {
            "Region": bucket.region_name,
            "Versioning": bucket.versioning_status,
            "Encryption": getattr(bucket, "default_encryption", None),
            "PolicyDocument": bucket.policy.decode() if bucket.policy else None,
            "PublicAccessBlock": vars(block) if hasattr(block, "__dict__") else block,
            "Tags": region.s3.tagger.get_tag_dict_for_resource(bucket.arn),
        }
        yield "bucket", name, settings
        for key, stored in bucket.keys.items():
            # A delete marker has no content.
            if hasattr(stored, "etag"):
                yield "object", f"{name}/{key}", {"ETag": stored.etag, "ContentLength": stored.size}


def _route53(region: Region) -> Iterator[Entry]:
    for zone_id, zone in route53_backends[region.account.id][region.partition].zones.items():
        yield "hosted-zone", zone_id, {"Name": zone.name, "Private": zone.private_zone}
        params = {"HostedZoneId": zone_id, "MaxItems": "10000"}
        found = client.call(
            region.account, "route53", "ListResourceRecordSets", params, region.name
        )
        for record in found["ResourceRecordSets"]:
            parts = (zone_id, record["Name"], record["Type"], record.get("SetIdentifier"))
            yield "record", "/".join(filter(None, parts)), record
