"""Turns moto's objects into plain data, and plain data into XML, following the API models.

moto's own serialiser works out where each field lives afresh for every object, which is most of
its time. Here that is done once for each shape and class.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from enum import Enum
from typing import Any
from xml.sax.saxutils import escape

from botocore.utils import parse_to_aware_datetime
from moto.core.serialize import AttributePickerContext, XFormedAttributePicker

from sandbox.model import Json

Transformers = Mapping[str, Callable[[Any], Any]]
_Member = tuple[str, Any, tuple[str, ...], Callable[[Any], Any] | None]

_ABSENT = object()
_plans: dict[tuple[str, type], list[_Member]] = {}


def plain(value: Any, shape: Any, path: str, transformers: Transformers) -> Any:
    """`path` names the place in the reply, as the keys of moto's `transformers` do."""
    kind = shape.type_name
    if kind == "string":
        return str(value.value if isinstance(value, Enum) else value)
    if kind == "structure":
        return value if shape.is_document_type else _structure(value, shape, path, transformers)
    if kind == "list":
        path = f"{path}.{shape.member.name}"
        return [plain(item, shape.member, path, transformers) for item in value if item is not None]
    if kind == "map":
        items = ((key, item) for key, item in value.items() if item is not None)
        return {key: plain(item, shape.value, path, transformers) for key, item in items}
    if kind == "boolean":
        return str(value).lower() == "true"
    if kind in ("integer", "long"):
        return int(value)
    return parse_to_aware_datetime(value) if kind == "timestamp" else value


def _structure(source: Any, shape: Any, path: str, transformers: Transformers) -> Json:
    key = (f"{id(transformers)}{path}", type(source))
    if key not in _plans:
        _plans[key] = _plan(source, shape, path, transformers)
    is_mapping = isinstance(source, Mapping)
    result = {}
    for name, member, aliases, transform in _plans[key]:
        for alias in aliases:
            value = source.get(alias, _ABSENT) if is_mapping else getattr(source, alias, _ABSENT)
            if value is not _ABSENT:
                break
        else:
            value = None
        if transform:
            value = transform(value)
        if value is not None:
            result[name] = plain(value, member, f"{path}.{name}", transformers)
    return result


def _plan(source: Any, shape: Any, path: str, transformers: Transformers) -> list[_Member]:
    picker = XFormedAttributePicker()
    plan = []
    for name, member in shape.members.items():
        member.parent = shape
        aliases = picker.get_possible_keys(AttributePickerContext(source, name, member))
        place = f"{path}.{name}"
        transform = next((t for suffix, t in transformers.items() if place.endswith(suffix)), None)
        plan.append((name, member, tuple(dict.fromkeys(aliases)), transform))
    return plan


def to_xml(value: Any, shape: Any) -> str:
    """The content of an element in the EC2 and query protocols. Unmodelled keys are left out."""
    kind = shape.type_name
    if kind == "string":
        return escape(str(value), {"\r": "&#xD;"})
    if kind == "structure":
        members = shape.members
        return "".join(
            _element(item, members[name], name)
            for name, item in value.items()
            if item is not None and name in members
        )
    if kind == "list":
        return "".join(_element(item, shape.member, "member") for item in value)
    if kind == "map":
        return "".join(
            f"<entry>{_element(k, shape.key, 'key')}{_element(v, shape.value, 'value')}</entry>"
            for k, v in value.items()
        )
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return str(value).lower()


def _element(value: Any, shape: Any, default_name: str) -> str:
    name = shape.serialization.get("name", default_name)
    return f"<{name}>{to_xml(value, shape)}</{name}>"
