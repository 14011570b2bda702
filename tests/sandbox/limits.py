"""Limits that AWS checks, and that its API models do not state."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any

from sandbox.model import AwsError, Call, tag_map

MAX_TAGS = 50
MAX_USER_DATA = 16 * 1024


def check(call: Call) -> None:
    for specification in call.get("TagSpecifications", []) if call.service == "ec2" else []:
        if not specification.get("Tags"):
            raise AwsError("InvalidParameterValue", "Tag specification must have at least one tag")
        check_ec2_tags(tag_map(specification["Tags"]))


def check_ec2_tags(tags: Mapping[str, str]) -> None:
    for key, value in tags.items():
        if key.startswith("aws:"):
            message = "Tag keys starting with 'aws:' are reserved for internal use"
            raise AwsError("InvalidParameterValue", message)
        if not 0 < len(key) <= 128:
            raise AwsError("InvalidParameterValue", "Tag keys have 1 to 128 characters")
        if len(value) > 256:
            raise AwsError("InvalidParameterValue", "Tag values have at most 256 characters")
    check_tag_count(tags, "TagLimitExceeded")


def check_tag_count(tags: Mapping[str, Any], code: str) -> None:
    if sum(not key.startswith("aws:") for key in tags) > MAX_TAGS:
        raise AwsError(code, f"A resource can have at most {MAX_TAGS} tags")


def decode_user_data(encoded: str) -> bytes:
    try:
        data = base64.b64decode(encoded, validate=True)
    except binascii.Error:
        raise AwsError(
            "InvalidUserData.Malformed", "Invalid BASE64 encoding of user data"
        ) from None
    if len(data) > MAX_USER_DATA:
        message = f"User data is limited to {MAX_USER_DATA} bytes"
        raise AwsError("InvalidUserData.Malformed", message)
    return data
