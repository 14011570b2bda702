"""IAM: policy sizes, AWS's managed policies, paths, and how documents come back."""

import json
import random
import re
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy

from sandbox import limits
from sandbox.account import Region
from sandbox.emulator import handles, moto
from sandbox.model import AwsError, Call, Json, tag_list, tag_map

MAX_INLINE_POLICIES = 10240
MAX_MANAGED_POLICY = 6144
MAX_TRUST_POLICY = 2048
MAX_ATTACHED = 10
_DOCUMENTS = ("AssumeRolePolicyDocument", "PolicyDocument", "Document")


def _size(document: str) -> int:
    return len(re.sub(r"\s", "", document))


@cache
def _aws_policies() -> Json:
    return json.loads(aws_managed_policies_data)


def _load_aws_policy(region: Region, arn: str) -> None:
    """Loading all of them for every account would take seconds."""
    name, known = arn.rpartition("/")[2], region.iam.managed_policies
    if ":iam::aws:policy/" in arn and arn not in known and name in _aws_policies():
        data = _aws_policies()[name]
        policy = AWSManagedPolicy.from_data(name, region.account.id, region.name, data)
        if policy.arn == arn:
            known[arn] = policy
            region.iam.aws_managed_policies.append(policy)


def _check_trust(document: str) -> None:
    try:
        json.loads(document)["Statement"]
    except (ValueError, KeyError, TypeError):
        raise AwsError("MalformedPolicyDocument", "This policy contains invalid Json") from None
    if _size(document) > MAX_TRUST_POLICY:
        raise AwsError(
            "LimitExceeded", f"Cannot exceed quota for ACLSizePerRole: {MAX_TRUST_POLICY}"
        )


def _check_boundary(call: Call) -> None:
    if arn := call.get("PermissionsBoundary"):
        _load_aws_policy(call.region, arn)
        if arn not in call.region.iam.managed_policies:
            raise AwsError("NoSuchEntity", f"Scope ARN: {arn} does not exist or is not attachable.")


@handles("iam", "CreateRole", "UpdateAssumeRolePolicy", "PutRolePermissionsBoundary")
def change_role(call: Call) -> Json:
    for document in call.pick(*_DOCUMENTS).values():
        _check_trust(document)
    _check_boundary(call)
    return moto(call)


@handles("iam", "PutRolePolicy")
def put_role_policy(call: Call) -> Json:
    policies = call.region.iam.get_role(call["RoleName"]).policies
    documents = (policies | {call["PolicyName"]: call["PolicyDocument"]}).values()
    if sum(map(_size, documents)) > MAX_INLINE_POLICIES:
        message = f"Maximum policy size of {MAX_INLINE_POLICIES} bytes exceeded for role"
        raise AwsError("LimitExceeded", f"{message} {call['RoleName']}")
    return moto(call)


@handles("iam", "CreatePolicy", "CreatePolicyVersion")
def create_policy(call: Call) -> Json:
    if _size(call["PolicyDocument"]) > MAX_MANAGED_POLICY:
        raise AwsError("LimitExceeded", f"Cannot exceed quota for PolicySize: {MAX_MANAGED_POLICY}")
    return moto(call)


@handles("iam", "AttachRolePolicy")
def attach_role_policy(call: Call) -> Json:
    _load_aws_policy(call.region, call["PolicyArn"])
    attached = call.region.iam.get_role(call["RoleName"]).managed_policies
    if len({*attached, call["PolicyArn"]}) > MAX_ATTACHED:
        raise AwsError("LimitExceeded", f"Cannot exceed quota for PoliciesPerRole: {MAX_ATTACHED}")
    return moto(call)


@handles("iam", "RemoveRoleFromInstanceProfile")
def remove_role_from_profile(call: Call) -> Json:
    profile = call.region.iam.get_instance_profile(call["InstanceProfileName"])
    if call["RoleName"] not in (role.name for role in profile.roles):
        message = f"The role {call['RoleName']} cannot be found in the profile {profile.name}."
        raise AwsError("NoSuchEntity", message)
    return moto(call)


@handles("iam", "TagInstanceProfile", "UntagInstanceProfile", "ListInstanceProfileTags")
def profile_tags(call: Call) -> Json:
    profile = call.region.iam.get_instance_profile(call["InstanceProfileName"])
    tags = tag_map(profile.tags) | tag_map(call.get("Tags", []))
    limits.check_tag_count(tags, "LimitExceeded")
    profile.tags = tag_list({k: v for k, v in tags.items() if k not in call.get("TagKeys", [])})
    return {"Tags": list(profile.tags), "IsTruncated": False}


@handles(
    "iam",
    "GetAccountAuthorizationDetails",
    "GetInstanceProfile",
    "GetPolicy",
    "GetPolicyVersion",
    "ListInstanceProfiles",
    "ListInstanceProfilesForRole",
    "ListRoles",
)
def read(call: Call) -> Json:
    _load_aws_policy(call.region, call.get("PolicyArn", ""))
    result = _rewrite_documents(moto(call), lambda text: text)
    profiles = [result["InstanceProfile"]] if "InstanceProfile" in result else []
    listed = result.get("InstanceProfiles", [])
    listed[:] = [item for item in listed if item["Path"].startswith(call.get("PathPrefix", "/"))]
    listed = listed + [
        item for role in result.get("RoleDetailList", []) for item in role["InstanceProfileList"]
    ]
    # Only a Get shows a profile's tags, and none shows those of the role inside it.
    for item in (*listed, *(role for p in profiles + listed for role in p["Roles"])):
        item.pop("Tags", None)
    return result


@handles("iam", "AddClientIDToOpenIDConnectProvider", "RemoveClientIDFromOpenIDConnectProvider")
def change_audiences(call: Call) -> None:
    provider = call.region.iam.open_id_providers.get(call["OpenIDConnectProviderArn"])
    if provider is None:
        raise AwsError("NoSuchEntity", "OpenIDConnect Provider not found")
    provider.client_id_list = [each for each in provider.client_id_list if each != call["ClientID"]]
    if call.action.startswith("Add"):
        provider.client_id_list.append(call["ClientID"])


def _rewrite_documents(value: Any, rewrite: Any, name: str = "") -> Any:
    """Also percent-encodes each document, which moto does for some calls only."""
    if isinstance(value, dict):
        return {key: _rewrite_documents(item, rewrite, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_rewrite_documents(item, rewrite) for item in value]
    if name not in _DOCUMENTS:
        return value
    return quote(rewrite(unquote(value) if value.startswith("%") else value), safe="")


def with_reformatted_policies(result: Json, dice: random.Random) -> Json:
    """The same policies, with keys and values reordered and one-item lists made scalars."""

    def reformat(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: reformat(value[key], key) for key in dice.sample([*value], len(value))}
        if not isinstance(value, list):
            return value
        if name == "Statement":
            return [reformat(item) for item in value]
        return value[0] if len(value) == 1 else dice.sample(value, len(value))

    return _rewrite_documents(result, lambda text: json.dumps(reformat(json.loads(text)), indent=3))
