"""Limits that AWS checks on its side. The Rust SDK checks none of them before sending."""

import base64
import binascii
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from sandbox.model import AwsError, Call, tag_map

MAX_TAGS = 50
MAX_USER_DATA = 16 * 1024
_TAG_TEXT = re.compile(r"[\w\s.:/=+\-@]*")
_MODEL_CHECKED = ("autoscaling", "elb", "elbv2", "iam", "sts")


def check(call: Call) -> None:
    shape = call.operation.input_shape
    if shape is None:
        return
    if call.service == "ec2":
        for name in shape.required_members:
            if name not in call.params:
                raise AwsError("MissingParameter", f"The request must contain the parameter {name}")
        for specification in call.get("TagSpecifications", []):
            if not specification.get("Tags"):
                raise AwsError(
                    "InvalidParameterValue", "Tag specification must have at least one tag"
                )
            check_ec2_tags(tag_map(specification["Tags"]))
    elif call.service in _MODEL_CHECKED:
        _check_against_model(call.params, shape, call.action)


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


def _check_against_model(value: Any, shape: Any, place: str) -> None:
    if problem := _problem(value, shape):
        raise AwsError(
            "ValidationError",
            f"1 validation error detected: Value at '{place}' failed to satisfy constraint: "
            f"Member must {problem}",
        )
    if shape.type_name == "structure":
        for name, member in shape.members.items():
            if name in value or name in shape.required_members:
                _check_against_model(value.get(name), member, name)
    elif shape.type_name == "list":
        for item in value:
            _check_against_model(item, shape.member, place)


def _problem(value: Any, shape: Any) -> str | None:
    if value is None:
        return "not be null"
    limits = shape.metadata
    if "min" in limits or "max" in limits:
        is_number = isinstance(value, int | float)
        size, measure = (value, "value") if is_number else (len(value), "length")
        if size < limits.get("min", size):
            return f"have {measure} greater than or equal to {limits['min']}"
        if size > limits.get("max", size):
            return f"have {measure} less than or equal to {limits['max']}"
    if "enum" in limits and value not in limits["enum"]:
        return f"satisfy enum value set: {limits['enum']}"
    if (pattern := _pattern(limits.get("pattern"))) and not pattern.fullmatch(value):
        return f"satisfy regular expression pattern: {limits['pattern']}"
    return None


@cache
def _pattern(source: str | None) -> re.Pattern[str] | None:
    # Python lacks Java's Unicode classes. The patterns for tags are the ones that matter.
    if source and r"\p{L}\p{Z}\p{N}_.:/=+\-@" in source:
        return _TAG_TEXT
    try:
        return re.compile(source, re.ASCII) if source else None
    except re.error:
        return None
