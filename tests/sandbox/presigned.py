"""Requests to STS that carry their signature in the query, as aws-iam-authenticator sends them."""

from dataclasses import replace
from urllib.parse import parse_qsl, quote, urlencode

from sandbox.model import Request


def with_signature_in_headers(request: Request) -> Request:
    """The same request, in the form that the rest of the sandbox checks."""
    query = dict(parse_qsl(request.query, keep_blank_values=True))
    signature, credential = query.pop("X-Amz-Signature", ""), query.get("X-Amz-Credential", "")
    if not signature or not credential.endswith("/sts/aws4_request"):
        return request
    fields = f"Credential={credential}, SignedHeaders={query.get('X-Amz-SignedHeaders')}"
    headers = {
        "authorization": f"AWS4-HMAC-SHA256 {fields}, Signature={signature}",
        "x-amz-date": query.get("X-Amz-Date", ""),
        "x-amz-security-token": query.get("X-Amz-Security-Token", ""),
    }
    target = f"{request.path}?{urlencode(query, quote_via=quote)}"
    return replace(request, target=target, headers=request.headers | headers)
