"""boto3 clients whose requests go straight to the pipeline, with no socket in between."""

import io
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore import xform_name
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError
from urllib3 import HTTPResponse

from sandbox import pipeline
from sandbox.account import LOCK, Account
from sandbox.model import AwsError, Json, Request

_CONFIG = Config(
    retries={"total_max_attempts": 1},
    s3={"addressing_style": "path"},
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
# Clients are slow to make, so accounts share them. A stack, because a hook may call too.
_callers: list[Account] = []


def call(account: Account, service: str, action: str, params: Json, region: str) -> Json:
    with LOCK:
        _callers.append(account)
        try:
            result = getattr(_client(service, region), xform_name(action))(**params)
        except ClientError as error:
            details, metadata = error.response["Error"], error.response["ResponseMetadata"]
            message = details.get("Message", "")
            raise AwsError(details["Code"], message, metadata["HTTPStatusCode"]) from None
        finally:
            _callers.pop()
    del result["ResponseMetadata"]
    if "Body" in result:
        result["Body"] = result["Body"].read()
    return result


@cache
def _session() -> Any:
    session = botocore.session.Session()
    for name in ("config_file", "credentials_file"):
        session.set_config_variable(name, "/dev/null")
    session.set_credentials("sandbox", "sandbox")
    session.register("before-send", _send)
    return session


@cache
def _client(service: str, region: str) -> Any:
    return _session().create_client(
        service, region_name=region, endpoint_url="http://127.0.0.1:1", config=_CONFIG
    )


def _send(request: Any, **_: Any) -> Any:
    url = urlsplit(request.url)
    headers = {
        name.lower(): value.decode() if isinstance(value, bytes) else value
        for name, value in request.headers.items()
    }
    body = request.body.read() if hasattr(request.body, "read") else request.body or b""
    body = body.encode() if isinstance(body, str) else body
    target = f"{url.path}?{url.query}" if url.query else url.path
    reply = pipeline.serve_directly(_callers[-1], Request(request.method, target, headers, body))
    raw = HTTPResponse(io.BytesIO(reply.body), preload_content=False)
    return AWSResponse(request.url, reply.status, reply.headers, raw)
