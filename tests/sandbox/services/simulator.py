"""IAM's policy simulator. Like AWS's, it knows only the condition keys that it is given."""

import json
from typing import Any

from sandbox import policy
from sandbox.emulator import handles
from sandbox.model import AwsError, Call, Json, as_list

_EVERYTHING = {"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}


def _document(managed: Any) -> Json:
    return json.loads(next(version.document for version in managed.versions if version.is_default))


@handles("iam", "SimulatePrincipalPolicy")
def simulate_principal(call: Call) -> Json:
    arn, iam = call["PolicySourceArn"], call.region.iam
    if arn == call.region.arn("iam", "user/sandbox"):
        return _simulate(call, [_EVERYTHING], None)
    if not (role := next((role for role in iam.roles.values() if role.arn == arn), None)):
        raise AwsError("NoSuchEntity", f"{arn} cannot be found.")
    documents = [*map(json.loads, role.policies.values())]
    documents += map(_document, role.managed_policies.values())
    boundary = iam.managed_policies.get(role.permissions_boundary_arn)
    return _simulate(call, documents, boundary and _document(boundary))


@handles("iam", "SimulateCustomPolicy")
def simulate_custom(call: Call) -> Json:
    return _simulate(call, [*map(json.loads, call["PolicyInputList"])], None)


def _simulate(call: Call, documents: list[Json], boundary: Json | None) -> Json:
    context = {
        entry["ContextKeyName"]: entry["ContextKeyValues"]
        for entry in call.get("ContextEntries", [])
    }
    [resource] = call.get("ResourceArns", ["*"])

    def evaluate(action: str) -> Json:
        effects = policy.effects(documents, action, resource, context)
        is_within = not boundary or policy.allows([boundary], action, resource, context)
        decision = "allowed" if effects and is_within else "implicitDeny"
        decision = "explicitDeny" if "Deny" in effects else decision
        missing = {"MissingContextValues": sorted(_keys(documents, action) - context.keys())}
        result: Json = {"EvalActionName": action, "EvalDecision": decision}
        if boundary:
            result["PermissionsBoundaryDecisionDetail"] = {
                "AllowedByPermissionsBoundary": is_within
            }
        if resource == "*":
            return result | missing
        specific = {"EvalResourceName": resource, "EvalResourceDecision": decision}
        return result | {"ResourceSpecificResults": [specific | missing]}

    return {"EvaluationResults": [evaluate(action) for action in call["ActionNames"]]}


def _keys(documents: list[Json], action: str) -> set[str]:
    """The condition keys of the statements about this action."""

    def is_about(statement: Json) -> bool:
        bare = {k: v for k, v in statement.items() if k in ("Effect", "Action", "NotAction")}
        return bool(policy.effects([{"Statement": bare | {"Resource": "*"}}], action, "*", {}))

    return {
        key
        for document in documents
        for statement in filter(is_about, as_list(document["Statement"]))
        for tests in statement.get("Condition", {}).values()
        for key in tests
    }
