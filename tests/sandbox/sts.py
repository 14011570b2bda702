"""STS. Sessions are ours, so that their policies can be enforced."""

import json

from sandbox import access, policy
from sandbox.emulator import handles
from sandbox.model import AwsError, Call, Json, as_list

# Every MFA device shows this code.
MFA_CODE = "123456"


def _caller_arn(call: Call) -> str:
    return call.session.arn if call.session else call.region.arn("iam", "user/sandbox")


@handles("sts", "GetCallerIdentity")
def get_caller_identity(call: Call) -> Json:
    user_id = call.session.user_id if call.session else "AIDASANDBOX"
    return {"UserId": user_id, "Account": call.region.account.id, "Arn": _caller_arn(call)}


def _trusts(document: str, call: Call) -> bool:
    role = call.region.iam.roles.get(call.session.role_id) if call.session else None
    principal_arn = role.arn if role else _caller_arn(call)
    account = (call.region.account.id, call.region.arn("iam", "root"))
    names = {"*", *account, _caller_arn(call), principal_arn}
    about_caller = [
        statement | {"Resource": "*"}
        for statement in as_list(json.loads(document)["Statement"])
        if (principal := statement.get("Principal", {})) == "*"
        or names & set(as_list(principal.get("AWS", [])))
    ]
    context = {
        "aws:PrincipalArn": principal_arn,
        "aws:MultiFactorAuthPresent": "true" if call.get("SerialNumber") else None,
        "sts:ExternalId": call.get("ExternalId"),
    }
    return policy.allows([{"Statement": about_caller}], "sts:AssumeRole", "*", context)


@handles("sts", "AssumeRole")
def assume_role(call: Call) -> Json:
    if call.get("SerialNumber") and call.get("TokenCode") != MFA_CODE:
        message = "MultiFactorAuthentication failed with invalid MFA one time pass code."
        raise AwsError("AccessDenied", message, 403)
    arn = call["RoleArn"]
    account = call.region.account.cloud.accounts.get("".join(arn.split(":")[4:5]))
    region = (account or call.region.account).region(call.region.name)
    role = next((role for role in region.iam.roles.values() if role.arn == arn), None)
    if not role or not _trusts(role.assume_role_policy_document, call):
        message = f"User: {_caller_arn(call)} is not authorized to perform: sts:AssumeRole"
        raise AwsError("AccessDenied", f"{message} on resource: {arn}", 403)
    limit, seconds = call.get("Policy"), call.get("DurationSeconds", 3600)
    if len(limit or "") > 2048 or (call.session and seconds > 3600):
        raise AwsError("ValidationError", "The policy or the duration exceeds its limit.", 400)
    name = call["RoleSessionName"]
    session, credentials = access.open_session(region, role, name, limit=limit, seconds=seconds)
    return {
        "Credentials": credentials | {"SessionToken": session.token},
        "AssumedRoleUser": {"AssumedRoleId": session.user_id, "Arn": session.arn},
    }
