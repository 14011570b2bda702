"""Whom a KMS key admits, and the account's default key for volumes."""

import json
from typing import Any

from sandbox import policy
from sandbox.account import Region
from sandbox.emulator import handles, moto
from sandbox.model import AwsError, Call, Json, as_list


def scaling_role(region: Region) -> str:
    role = "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
    return region.arn("iam", role)


def _customer_key(region: Region, name: str) -> Any:
    if name == region.managed_ebs_key or "alias/aws/" in name:
        return None
    try:
        return region.kms.describe_key(name)
    except KeyError:
        raise AwsError("NotFoundException", f"Key '{name}' does not exist") from None


def admits(region: Region, name: str, action: str, *principals: str) -> bool:
    """By the key's policy or a grant. The account's root stands for whoever IAM allows."""
    if not (key := _customer_key(region, name)):
        return True

    def is_about(statement: Json) -> bool:
        named = statement.get("Principal", {})
        return named == "*" or bool({"*", *principals} & set(as_list(named.get("AWS", []))))

    statements = list(filter(is_about, as_list(json.loads(key.policy)["Statement"])))
    context = {"kms:CallerAccount": region.account.id}
    return key.enabled and (
        policy.allows([{"Statement": statements}], action, key.arn, context)
        or any(grant.grantee_principal in principals for grant in key.grants.values())
    )


def check_scaling_may_use(region: Region, disk: Json) -> None:
    if disk.get("Encrypted") or region.ec2.ebs_encryption_by_default:
        key = disk.get("KmsKeyId") or region.ec2.default_kms_key_id
        if not admits(region, key, "kms:CreateGrant", scaling_role(region)):
            code = "Client.InvalidKMSKey.InvalidState"
            raise AwsError(code, f"{code}: The KMS key provided is in an incorrect state.")


@handles("ec2", "GetEbsDefaultKmsKeyId")
def get_default_key(call: Call) -> Json:
    key = call.region.ec2.default_kms_key_id
    return {"KmsKeyId": "alias/aws/ebs" if key == call.region.managed_ebs_key else key}


@handles("ec2", "ModifyEbsDefaultKmsKeyId")
def set_default_key(call: Call) -> Json:
    region, key = call.region, _customer_key(call.region, call["KmsKeyId"])
    region.ec2.default_kms_key_id = key.arn if key else region.managed_ebs_key
    return {"KmsKeyId": region.ec2.default_kms_key_id}


@handles("kms", "ListGrants")
def list_grants(call: Call) -> Json:
    grants, wanted = moto(call)["Grants"], call.get("GranteePrincipal")
    return {"Grants": [grant for grant in grants if wanted in (None, grant["GranteePrincipal"])]}
