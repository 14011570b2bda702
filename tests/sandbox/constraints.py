"""The patterns, lengths, ranges and enums of AWS's API models. The Rust SDK checks none of them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from sandbox.model import AwsError, Call, Json

_CODES = {
    "ec2": "InvalidParameterValue",
    "route53": "InvalidInput",
    "s3": "InvalidArgument",
    "sqs": "InvalidParameterValue",
    **dict.fromkeys(("autoscaling", "elb", "elbv2", "iam", "sts"), "ValidationError"),
}
# S3's list of regions lacks the European Sovereign Cloud's, and SQS's model gives a message's
# attributes the names of a queue's.
_OPEN_ENUMS = ("BucketLocationConstraint", "AttributeNameList")
_CATEGORY = re.compile(r"\\p\{([A-Z])\}")
_ASCII = frozenset(map(chr, range(128)))
# What Java's patterns have, and how Python spells it.
_JAVA = {
    r"\uD800\uDC00-\uDBFF\uDFFF": r"\U00010000-\U0010FFFF",
    r"\p{ASCII}": r"[\x00-\x7F]",
    r"[\w-": r"[\w\-",
}


def check(call: Call, params: Json) -> None:
    if (shape := call.operation.input_shape) is None:
        return
    for place, value, rule in _violations(params, shape, ""):
        code = _CODES.get(call.service, "ValidationException")
        if call.service == "ec2" and value is None:
            raise AwsError("MissingParameter", f"The request must contain the parameter {place}")
        if call.service == "ec2" and place == "LaunchTemplateName":
            code = "InvalidLaunchTemplateName.MalformedException"
        message = f"Value {value!r:.80} at '{place}' failed to satisfy constraint"
        raise AwsError(code, f"1 validation error detected: {message}: Member must {rule}", 400)


def _violations(value: Any, shape: Any, place: str) -> Iterator[tuple[str, Any, str]]:
    if shape.name in _OPEN_ENUMS:
        return
    if rule := _broken_rule(value, shape.metadata):
        yield place, value, rule
    elif shape.type_name == "structure":
        for name, member in shape.members.items():
            if value.get(name) is not None or name in shape.required_members:
                yield from _violations(value.get(name), member, f"{place}.{name}".lstrip("."))
    elif shape.type_name == "list":
        for number, item in enumerate(value, 1):
            yield from _violations(item, shape.member, f"{place}.{number}")
    elif shape.type_name == "map":
        for key, item in value.items():
            yield from _violations(key, shape.key, place)
            yield from _violations(item, shape.value, f"{place}.{key}")


def _broken_rule(value: Any, limits: Json) -> str | None:
    if value is None:
        return "not be null"
    if "min" in limits or "max" in limits:
        size, measure = (
            (value, "value") if isinstance(value, int | float) else (len(value), "length")
        )
        if size < limits.get("min", size):
            return f"have {measure} greater than or equal to {limits['min']}"
        if size > limits.get("max", size):
            return f"have {measure} less than or equal to {limits['max']}"
    if "enum" in limits and value not in limits["enum"]:
        return f"satisfy enum value set: {limits['enum'][:20]}"
    if "pattern" in limits and not matches(limits["pattern"], value):
        return f"satisfy regular expression pattern: {limits['pattern']}"
    return None


def matches(pattern: str, text: str) -> bool:
    return _compiled(pattern, frozenset(text) - _ASCII).fullmatch(text) is not None


@lru_cache(maxsize=1024)
def _compiled(pattern: str, beyond_ascii: frozenset[str]) -> re.Pattern[str]:
    """Python has no Unicode categories, so each lists its members among the text's characters."""

    def members(category: re.Match[str]) -> str:
        chosen = (c for c in _ASCII | beyond_ascii if unicodedata.category(c)[0] == category[1])
        return "".join(f"\\U{ord(c):08x}" for c in chosen)

    for java, python in _JAVA.items():
        pattern = pattern.replace(java, python)
    return re.compile(_CATEGORY.sub(members, pattern), re.ASCII)
