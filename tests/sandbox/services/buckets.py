"""What guards a bucket beside its policy: its owner, its KMS key and MFA Delete."""

import base64
import hashlib
from dataclasses import replace
from typing import Any

from sandbox import wire
from sandbox.model import AwsError, Call, Json, Reply, Request
from sandbox.services import keys

_ALGORITHM = "x-amz-server-side-encryption"
_KEY = f"{_ALGORITHM}-aws-kms-key-id"
_SETTINGS = ("GetBucketEncryption", "GetBucketPolicyStatus")


def _denied(message: str = "Access Denied") -> AwsError:
    return AwsError("AccessDenied", message, 403)


def check(call: Call, bucket: Any, params: Json) -> None:
    """`params` are all of the call's."""
    owner = call.region.account.id
    if bucket.name in call.region.foreign:
        # Its policy admits the operator to its objects, and no role.
        if call.session or call.action in _SETTINGS or call.get("ExpectedBucketOwner") == owner:
            raise _denied()
    elif call.get("ExpectedBucketOwner", owner) != owner:
        raise _denied()
    is_permanent = call.action.startswith("DeleteObject") and call.pick("VersionId", "VersionIds")
    if is_permanent and getattr(bucket, "needs_mfa", False) and "MFA" not in params:
        raise _denied("Mfa Authentication must be used for this request")
    if call.action == "PutObject":
        _check_checksums(call, params)
        _check_key(call, "kms:GenerateDataKey", with_encryption(call, bucket).headers.get(_KEY))
    elif call.action == "GetObject":
        stored = bucket.keys.get(call["Key"])
        _check_key(call, "kms:Decrypt", getattr(stored, "kms_key_id", None))


def _check_checksums(call: Call, params: Json) -> None:
    assert call.request
    for field, algorithm in (("ContentMD5", "md5"), ("ChecksumSHA256", "sha256")):
        if field in params:
            digest = hashlib.new(algorithm, call.request.body).digest()
            if params[field] != base64.b64encode(digest).decode():
                raise AwsError("BadDigest", f"The {field} did not match what we received.", 400)


def _check_key(call: Call, action: str, key: str | None) -> None:
    assert call.request
    if key and "authorization" not in call.request.headers:
        message = "Requests specifying Server Side Encryption with AWS KMS managed keys require"
        raise AwsError("InvalidArgument", f"{message} AWS Signature Version 4.", 400)
    if key and call.session:
        role = call.region.iam.roles[call.session.role_id].arn
        if not keys.admits(call.region, key, action, role, call.region.arn("iam", "root")):
            raise _denied(f"User: {call.session.arn} is not authorized to perform: {action}")


def with_encryption(call: Call, bucket: Any) -> Request:
    """The request, with the bucket's default encryption if it is an upload that names none."""
    assert call.request
    default = getattr(bucket, "default_encryption", None)
    if call.action != "PutObject" or not default or _ALGORITHM in call.request.headers:
        return call.request
    headers = {_ALGORITHM: default["SSEAlgorithm"]}
    if default["SSEAlgorithm"] != "AES256":
        headers[_KEY] = default.get("KMSMasterKeyID", "alias/aws/s3")
    return replace(call.request, headers=call.request.headers | headers)


def serve_setting(call: Call, bucket: Any, params: Json) -> Reply | None:
    """Answers for the settings that are ours. None leaves the call to moto."""
    match call.action:
        case "PutBucketVersioning":
            bucket.needs_mfa = params["VersioningConfiguration"].get("MFADelete") == "Enabled"
        case "PutBucketEncryption":
            [rule] = params["ServerSideEncryptionConfiguration"]["Rules"]
            bucket.default_encryption = rule["ApplyServerSideEncryptionByDefault"]
            return Reply(200)
        case "GetBucketEncryption":
            default = getattr(bucket, "default_encryption", {"SSEAlgorithm": "AES256"})
            rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]}
            return wire.encode(call, {"ServerSideEncryptionConfiguration": rules})
    return None
