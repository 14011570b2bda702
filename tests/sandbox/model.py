"""The values that every part of the sandbox passes around."""

from __future__ import annotations

import base64
import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from moto.core.exceptions import ServiceException
from moto.core.utils import get_service_model

if TYPE_CHECKING:
    from sandbox.account import Region

Json = dict[str, Any]

_READ_VERBS = ("Describe", "Get", "List", "Head", "Search", "Simulate", "Test", "Assume")


class AwsError(ServiceException):
    """An error reply. Without a status, it gets the one in the service's API model."""

    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        super().__init__(code, message)
        self.status = status


def unimplemented(what: str) -> AwsError:
    # No SDK retries this, and no product code can mistake it for one of AWS's.
    return AwsError("SandboxUnimplemented", f"The sandbox does not implement {what}", 400)


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    error: str | None = None


@dataclass(frozen=True)
class Session:
    """Temporary credentials of a role."""

    account_id: str
    role_name: str
    role_id: str
    name: str
    partition: str
    secret: str
    token: str
    instance_arn: str | None = None
    policy: str | None = None

    @property
    def user_id(self) -> str:
        return f"{self.role_id}:{self.name}"

    @property
    def arn(self) -> str:
        role = f"{self.role_name}/{self.name}"
        return f"arn:{self.partition}:sts::{self.account_id}:assumed-role/{role}"


@dataclass
class Call:
    """One API call, with the names that boto3 uses for services and parameters."""

    region: Region
    service: str
    action: str
    params: Json
    session: Session | None = None
    request: Request | None = None
    path_params: Json = field(default_factory=dict)

    @property
    def operation(self) -> Any:
        return get_service_model(self.service).operation_model(self.action)

    @property
    def is_write(self) -> bool:
        return not self.action.startswith(_READ_VERBS)

    def __getitem__(self, name: str) -> Any:
        return self.params[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.params.get(name, default)

    def pick(self, *names: str) -> Json:
        return {name: self.params[name] for name in names if name in self.params}


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(9)[:17]}"


def tag_map(tags: Iterable[Json]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in tags}


def tag_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def to_json(value: Any) -> str:
    return json.dumps(value, default=_json_scalar, sort_keys=True)


def _json_scalar(value: Any) -> str:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime) else str(value)
