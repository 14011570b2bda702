"""STS. Sessions are ours, so that their policies can be enforced."""

import json

from sandbox import access
from sandbox.emulator import handles
from sandbox.model import AwsError, Call, Json, as_list


def _caller_arn(call: Call) -> str:
    return call.session.arn if call.session else call.region.arn("iam", "user/sandbox")


@handles("sts", "GetCallerIdentity")
def get_caller_identity(call: Call) -> Json:
    user_id = call.session.user_id if call.session else "AIDASANDBOX"
    return {"UserId": user_id, "Account": call.region.account.id, "Arn": _caller_arn(call)}


def _trusts(document: str, call: Call) -> bool:
    names = {"*", call.region.account.id, call.region.arn("iam", "root"), _caller_arn(call)}
    effects = set()
    for statement in as_list(json.loads(document)["Statement"]):
        principal = statement.get("Principal", {})
        if principal == "*" or names & set(as_list(principal.get("AWS", []))):
            effects.add(statement["Effect"])
    return effects == {"Allow"}


@handles("sts", "AssumeRole")
def assume_role(call: Call) -> Json:
    arn = call["RoleArn"]
    account = call.region.account.cloud.accounts.get("".join(arn.split(":")[4:5]))
    region = (account or call.region.account).region(call.region.name)
    role = next((role for role in region.iam.roles.values() if role.arn == arn), None)
    if not role or not _trusts(role.assume_role_policy_document, call):
        message = f"User: {_caller_arn(call)} is not authorized to perform: sts:AssumeRole"
        raise AwsError("AccessDenied", f"{message} on resource: {arn}", 403)
    session, credentials = access.open_session(region, role, call["RoleSessionName"])
    return {
        "Credentials": credentials | {"SessionToken": session.token},
        "AssumedRoleUser": {"AssumedRoleId": session.user_id, "Arn": session.arn},
    }
