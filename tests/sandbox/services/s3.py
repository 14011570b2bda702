"""S3. moto serves it at the HTTP level; we name the call, and add regions and owners."""

import json
import re
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode
from xml.etree import ElementTree

from moto.iam.access_control import PermissionResult
from moto.s3.models import s3_backends
from moto.s3.responses import S3Response

from sandbox import permissions, policy, wire
from sandbox.account import Region
from sandbox.model import AwsError, Call, Json, Reply, Request, as_list, unimplemented
from sandbox.services import buckets

_VERBS = {"GET": "Get", "HEAD": "Head", "PUT": "Put", "POST": "Post", "DELETE": "Delete"}
_SUBRESOURCES = {
    "acl": "Acl",
    "cors": "Cors",
    "encryption": "Encryption",
    "lifecycle": "LifecycleConfiguration",
    "location": "Location",
    "logging": "Logging",
    "object-lock": "ObjectLockConfiguration",
    "ownershipControls": "OwnershipControls",
    "policy": "Policy",
    "policyStatus": "PolicyStatus",
    "publicAccessBlock": "PublicAccessBlock",
    "tagging": "Tagging",
    "versioning": "Versioning",
    # Not operations' names, but keys into the table below.
    "delete": "?delete",
    "list-type": "?list-type",
    "uploadId": "?uploadId",
    "uploads": "?uploads",
    "versions": "?versions",
}
_IRREGULAR = {
    "DeleteBucketLifecycleConfiguration": "DeleteBucketLifecycle",
    "DeleteObject?uploadId": "AbortMultipartUpload",
    "GetBucket": "ListObjects",
    "GetBucket?list-type": "ListObjectsV2",
    "GetBucket?uploads": "ListMultipartUploads",
    "GetBucket?versions": "ListObjectVersions",
    "GetObject?uploadId": "ListParts",
    "PostBucket?delete": "DeleteObjects",
    "PostObject?uploadId": "CompleteMultipartUpload",
    "PostObject?uploads": "CreateMultipartUpload",
    "PutBucket": "CreateBucket",
    **{f"{v}BucketObjectLockConfiguration": f"{v}ObjectLockConfiguration" for v in ("Get", "Put")},
    "PutObject?uploadId": "UploadPart",
    **{f"{v}BucketPublicAccessBlock": f"{v}PublicAccessBlock" for v in ("Get", "Put", "Delete")},
}
_HEADER_PARAMS = {
    "if-match": "IfMatch",
    "if-none-match": "IfNoneMatch",
    "x-amz-acl": "ACL",
    "x-amz-copy-source": "CopySource",
    "x-amz-expected-bucket-owner": "ExpectedBucketOwner",
    "x-amz-server-side-encryption": "ServerSideEncryption",
}
_QUERY_PARAMS = {"prefix": "Prefix", "delimiter": "Delimiter", "versionId": "VersionId"}
_ANY_REGION = ("CreateBucket", "GetBucketLocation")
_ERROR_CODE = re.compile(rb"<Code>(\w+)</Code>")


def decode(request: Request, region: Region) -> Call:
    bucket, _, key = map(unquote, request.path[1:].partition("/"))
    query = dict(parse_qsl(request.query, keep_blank_values=True))
    subresource = next((name for word, name in _SUBRESOURCES.items() if word in query), "")
    action = f"{_VERBS[request.method]}{'Object' if key else 'Bucket'}{subresource}"
    action = _IRREGULAR.get(action, action) if bucket else "ListBuckets"
    params: Json = {name: value for name, value in (("Bucket", bucket), ("Key", key)) if value}
    for source, names in ((request.headers, _HEADER_PARAMS), (query, _QUERY_PARAMS)):
        params |= {name: source[word] for word, name in names.items() if word in source}
    if action == "PutObject" and "CopySource" in params:
        action, params["CopySource"] = "CopyObject", unquote(params["CopySource"])
    if action == "DeleteObjects":
        listed = ElementTree.fromstring(request.body)
        params["Keys"] = [e.text for e in listed.iterfind(".//{*}Key")]
        if versions := [e.text for e in listed.iterfind(".//{*}VersionId")]:
            params["VersionIds"] = versions
    return Call(region, "s3", action, params, request=request)


def modelled_params(call: Call) -> Json:
    """Every parameter, where `decode` takes only those that the log and permissions need."""
    assert call.request
    values = wire.moto_request(call.request, {}).args
    return wire.parse(call, call.request, values, call.pick("Bucket", "Key"))


def serve(call: Call, params: Json) -> Reply:
    region, request = call.region, call.request
    assert request
    bucket = region.s3.buckets.get(call.get("Bucket"))
    is_signed = "authorization" in request.headers
    if (
        bucket
        and is_signed
        and bucket.region_name != region.name
        and call.action not in _ANY_REGION
    ):
        message = "The bucket you are attempting to access must be addressed in its own region."
        reply = wire.encode_error("s3", AwsError("PermanentRedirect", message, 301))
    elif len(call.get("Keys", [])) > 1000:
        raise AwsError("MalformedXML", "A request can delete at most 1000 keys", 400)
    elif len(call.get("Key", "").encode()) > 1024:
        raise AwsError("KeyTooLongError", "Your key is too long", 400)
    else:
        if bucket:
            buckets.check(call, bucket, params)
        request = _without_ignored_headers(call, buckets.with_encryption(call, bucket))
        setting = bucket and buckets.serve_setting(call, bucket, params)
        reply = setting or _moto(call, _with_small_pages(call, request))
    if bucket and (reply.status == 301 or call.action in ("HeadBucket", "ListObjectsV2")):
        reply.headers["x-amz-bucket-region"] = bucket.region_name
    return reply


def _without_ignored_headers(call: Call, request: Request) -> Request:
    ignored = call.region.faults.ignored_headers
    return replace(request, headers={k: v for k, v in request.headers.items() if k not in ignored})


def _with_small_pages(call: Call, request: Request) -> Request:
    size = call.region.faults.page_size
    if not size or not call.action.startswith("ListObject"):
        return request
    query = dict(parse_qsl(request.query, keep_blank_values=True))
    query["max-keys"] = str(min(size, int(query.get("max-keys", size))))
    return replace(request, target=f"{request.path}?{urlencode(query)}")


def _policy_verdict(call: Call, bucket_policy: bytes | None, path: str) -> Any:
    """Applies the statements that are about everyone. Loopback stands in for TLS."""
    if not bucket_policy:
        return PermissionResult.NEUTRAL
    statements = as_list(json.loads(bucket_policy)["Statement"])
    public = {"Statement": [s for s in statements if s.get("Principal") in ("*", {"AWS": "*"})]}
    resource = f"arn:{call.region.partition}:s3:::{path}"
    context = {
        "aws:SecureTransport": "true",
        "s3:x-amz-server-side-encryption": call.get("ServerSideEncryption"),
    }
    effects = policy.effects([public], permissions.iam_action(call), resource, context)
    if "Deny" in effects:
        return PermissionResult.DENIED
    return PermissionResult.PERMITTED if effects else PermissionResult.NEUTRAL


def _moto(call: Call, request: Request) -> Reply:
    account = call.region.account
    # Bucket names are global in moto, as on AWS, but tests must not see each other's.
    s3_backends.bucket_accounts = account.bucket_names
    # With a form's content type, which is curl's default, moto would take the body apart.
    headers = {"x-moto-account-id": account.id, "host": "127.0.0.1"}
    if "form-urlencoded" in request.headers.get("content-type", ""):
        headers["content-type"] = "binary/octet-stream"
    if bucket := call.region.s3.buckets.get(call.get("Bucket")):
        # moto ignores conditions, so a policy that demands TLS would deny everyone.
        path = "/".join(call.pick("Bucket", "Key").values())
        verdict = _policy_verdict(call, bucket.policy, path)
        if call.action == "DeleteObjects":
            bucket.get_permission = lambda _, arn: _policy_verdict(
                call, bucket.policy, arn.partition(":::")[2]
            )
        elif verdict is PermissionResult.DENIED:
            raise AwsError("AccessDenied", "Access Denied", 403)
        else:
            bucket.get_permission = lambda *_: verdict
    routed = wire.moto_request(request, headers)
    dispatch = S3Response.key_dispatch if "Key" in call.params else S3Response.bucket_dispatch
    try:
        status, reply_headers, body = dispatch(routed, routed.raw_url, routed.headers)
    except NotImplementedError as error:
        raise unimplemented(f"s3:{call.action} ({error})") from error
    body = body.encode() if isinstance(body, str) else body or b""
    code = _ERROR_CODE.search(body) if status >= 300 else None
    reply_headers = {k.lower(): str(v) for k, v in reply_headers.items() if k != "status"}
    return Reply(status, reply_headers, body, code[1].decode() if code else None)
