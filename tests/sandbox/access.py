"""Who is calling, and whether they may. An account's own key may do anything."""

import hashlib
import hmac
import json
import re
import secrets
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from sandbox import permissions, policy
from sandbox.account import KEY_PREFIX, Account, Cloud, Region
from sandbox.model import AwsError, Call, Json, Request, Session, now
from sandbox.wire import PROTOCOLS, Scope

_ACCOUNT_KEY = re.compile(KEY_PREFIX + r"(\d{12})")
_SIGNATURE = re.compile(r"/(\d{8})/.*SignedHeaders=([^,]+),\s*Signature=(\w+)")


def identify(cloud: Cloud, request: Request, scope: Scope) -> tuple[Account, Session | None]:
    if match := _ACCOUNT_KEY.fullmatch(scope.access_key):
        return cloud.account(match[1]), None
    session = cloud.sessions.get(scope.access_key)
    if session and request.headers.get("x-amz-security-token") == session.token:
        return cloud.account(session.account_id), session
    if not scope.access_key:
        # An unsigned request can only be for a public object. moto checks that it is one.
        bucket = request.path.split("/")[1]
        owners = [a for a in cloud.accounts.values() if bucket in a.bucket_names]
        if len(owners) == 1 and request.method in ("GET", "HEAD"):
            return owners[0], None
        raise AwsError("AccessDenied", "Access Denied", 403)
    if scope.service == "ec2":
        message = "AWS was not able to validate the provided access credentials"
        raise AwsError("AuthFailure", message, 401)
    if scope.service == "s3":
        message = "The AWS Access Key Id you provided does not exist in our records."
        raise AwsError("InvalidAccessKeyId", message, 403)
    message = "The security token included in the request is invalid."
    raise AwsError("InvalidClientTokenId", message, 403)


def open_session(
    region: Region,
    role: Any,
    name: str,
    instance_arn: str | None = None,
    limit: str | None = None,
    seconds: int = 6 * 3600,
) -> tuple[Session, Json]:
    key = "ASIA" + secrets.token_hex(8).upper()
    secret, token = secrets.token_hex(20), secrets.token_hex(32)
    account = region.account
    session = Session(
        account.id, role.name, role.id, name, region.partition, secret, token, instance_arn, limit
    )
    account.cloud.sessions[key] = session
    expiration = now() + timedelta(seconds=seconds)
    return session, {"AccessKeyId": key, "SecretAccessKey": secret, "Expiration": expiration}


def instance_credentials(region: Region, instance_id: str) -> Json:
    arn = region.overlay.get(instance_id, {}).get("IamInstanceProfile", {}).get("Arn", "")
    profile = region.iam.instance_profiles.get(arn.rpartition("/")[2])
    if not profile or not profile.roles:
        raise AwsError("NoSuchEntity", f"{instance_id} has no instance profile with a role", 404)
    role, instance_arn = profile.roles[0], region.arn("ec2", f"instance/{instance_id}")
    session, credentials = open_session(region, role, instance_id, instance_arn)
    return credentials | {
        "Code": "Success",
        "Type": "AWS-HMAC",
        "RoleName": role.name,
        "Token": session.token,
        "LastUpdated": f"{now():%Y-%m-%dT%H:%M:%SZ}",
        "Expiration": f"{credentials['Expiration']:%Y-%m-%dT%H:%M:%SZ}",
    }


def check_signature(request: Request, scope: Scope, session: Session) -> None:
    """Like AWS, encodes the path and query afresh rather than trusting what was sent."""
    match = _SIGNATURE.search(request.headers["authorization"])
    date, names, signature = match.groups() if match else ("", "", "")
    digest = hashlib.sha256(request.body).hexdigest()
    if scope.service == "s3":
        claimed = request.headers.get("x-amz-content-sha256")
        if not claimed:
            message = "Missing required header for this request: x-amz-content-sha256"
            raise AwsError("InvalidRequest", message, 400)
        if claimed != digest and not claimed.startswith(("UNSIGNED-", "STREAMING-")):
            message = "The provided 'x-amz-content-sha256' header does not match the body."
            raise AwsError("XAmzContentSHA256Mismatch", message, 400)
        digest = claimed
    pairs = parse_qsl(request.query, keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    canonical = [
        request.method,
        quote(unquote(request.path) if scope.service == "s3" else request.path),
        "&".join(f"{name}={value}" for name, value in query),
        *(f"{n}:{' '.join(request.headers.get(n, '').split())}" for n in names.split(";")),
        "",
        names,
        digest,
    ]
    credential = [date, scope.region, permissions.prefix(scope.service), "aws4_request"]
    to_sign = [
        "AWS4-HMAC-SHA256",
        request.headers.get("x-amz-date", ""),
        "/".join(credential),
        hashlib.sha256("\n".join(canonical).encode()).hexdigest(),
    ]
    key = f"AWS4{session.secret}".encode()
    for part in (*credential, "\n".join(to_sign)):
        key = hmac.digest(key, part.encode(), "sha256")
    # Stricter than S3, which accepts such a path if it was signed in its encoded form. Whether
    # curl does that depends on its version, so a script has to encode the path itself.
    is_unencoded = scope.service == "s3" and request.path != canonical[1]
    if key.hex() != signature or is_unencoded:
        message = "The request signature we calculated does not match the signature you provided."
        raise AwsError("SignatureDoesNotMatch", message, 403)


def authorize(call: Call, session: Session) -> None:
    role = call.region.iam.roles.get(session.role_id)
    documents = list(role.policies.values()) if role else []
    documents += [_default_version(p) for p in role.managed_policies.values()] if role else []
    gates = [documents]
    if role and (boundary := call.region.iam.managed_policies.get(role.permissions_boundary_arn)):
        gates.append([_default_version(boundary)])
    if session.policy:
        gates.append([session.policy])
    is_global = call.service in ("iam", "route53")
    caller = {
        "aws:userid": session.user_id,
        "aws:PrincipalAccount": session.account_id,
        "aws:PrincipalArn": role.arn if role else None,
        "aws:RequestedRegion": "us-east-1" if is_global else call.region.name,
        "aws:ResourceAccount": call.region.account.id,
        "aws:SecureTransport": "true",
        "ec2:SourceInstanceARN": session.instance_arn,
    }
    for need in permissions.needed(call):
        context = caller | need.context
        if not all(
            policy.allows(map(json.loads, gate), need.action, need.resource, context)
            for gate in gates
        ):
            raise denied(call, session.arn, need)


def denied(call: Call, caller: str, need: permissions.Need, why: str = "") -> AwsError:
    code = {"ec2": "UnauthorizedOperation"}.get(call.service, "AccessDenied")
    if PROTOCOLS[call.service] == "json" and call.service != "sqs":
        code = "AccessDeniedException"
    message = f"User: {caller} is not authorized to perform: {need.action}"
    return AwsError(code, f"{message} on resource: {need.resource}{why}", 403)


def _default_version(managed: Any) -> str:
    return next(version.document for version in managed.versions if version.is_default)
