"""AssumeRoleWithWebIdentity, for tokens whose issuer publishes its keys in the sandbox's S3."""

import base64
import json
import re
import time
from urllib.parse import parse_qs

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from sandbox import access, policy
from sandbox.account import DEFAULT_REGION, KEY_PREFIX, Region
from sandbox.emulator import handles
from sandbox.model import AwsError, Call, Json, Request, as_list
from sandbox.wire import Scope

_ACTION = "AssumeRoleWithWebIdentity"
_OBJECT = re.compile(r"https://([^.]+)\.s3\.[^/]+/(.+)|https://s3\.[^/]+/([^/]+)/(.+)")


def scope_of(request: Request) -> Scope | None:
    """The call is not signed, so only its role says which account it is for."""
    form = parse_qs(request.body.decode(errors="replace"))
    if form.get("Action") != [_ACTION]:
        return None
    account = "".join(form.get("RoleArn", [""])[0].split(":")[4:5])
    return Scope(KEY_PREFIX + account, DEFAULT_REGION, "sts")


@handles("sts", _ACTION)
def assume_role(call: Call) -> Json:
    region, claims = call.region, _verified(call.region, call["WebIdentityToken"])
    issuer = claims["iss"].removeprefix("https://")
    provider = region.arn("iam", f"oidc-provider/{issuer}")
    known = region.iam.open_id_providers.get(provider)
    audiences = set(as_list(claims["aud"])) & set(known.client_id_list if known else ())
    if not audiences:
        raise _invalid(f"No OpenIDConnect provider found in your account for {claims['iss']}")
    role = next((role for role in region.iam.roles.values() if role.arn == call["RoleArn"]), None)
    trust = as_list(json.loads(role.assume_role_policy_document)["Statement"]) if role else []
    statements = [
        statement | {"Resource": "*"}
        for statement in trust
        if provider in as_list(statement["Principal"].get("Federated", []))
    ]
    context = {f"{issuer}:sub": claims["sub"], f"{issuer}:aud": min(audiences)}
    if not policy.allows([{"Statement": statements}], f"sts:{_ACTION}", "*", context):
        raise AwsError("AccessDenied", f"Not authorized to perform sts:{_ACTION}", 403)
    session, credentials = access.open_session(region, role, call["RoleSessionName"])
    return {
        "Credentials": credentials | {"SessionToken": session.token},
        "AssumedRoleUser": {"AssumedRoleId": session.user_id, "Arn": session.arn},
        "SubjectFromWebIdentityToken": claims["sub"],
    }


def _verified(region: Region, token: str) -> Json:
    try:
        signed, _, signature = token.rpartition(".")
        header, claims = (json.loads(_decoded(part)) for part in signed.split("."))
        discovery = _document(region, f"{claims['iss']}/.well-known/openid-configuration")
        keys = {key["kid"]: key for key in _document(region, discovery["jwks_uri"])["keys"]}
        numbers = (int.from_bytes(_decoded(keys[header["kid"]][name])) for name in "en")
        key = rsa.RSAPublicNumbers(*numbers).public_key()
        key.verify(_decoded(signature), signed.encode(), padding.PKCS1v15(), SHA256())
    except (ValueError, KeyError, InvalidSignature) as error:
        raise _invalid(f"The token could not be verified: {error!r}") from None
    if claims["exp"] < time.time():
        raise AwsError("ExpiredTokenException", "Token expired", 400)
    return dict(claims)


def _document(region: Region, url: str) -> Json:
    place = _OBJECT.fullmatch(url)
    bucket, key = filter(None, place.groups() if place else ())
    return dict(json.loads(region.s3.buckets[bucket].keys[key].value))


def _decoded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def _invalid(message: str) -> AwsError:
    return AwsError("InvalidIdentityToken", message, 400)
