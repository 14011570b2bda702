"""Lets a program that embeds the sandbox put real things behind its resources."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sandbox.model import Json

if TYPE_CHECKING:
    from sandbox.account import Region


class Hooks:
    """Override what you need.

    Hooks run under the sandbox's lock, so slow work belongs on another thread. `instance` is an
    item of DescribeInstances, and `region.account` is its account.
    """

    def instance_launched(self, region: Region, instance: Json, user_data: bytes) -> None:
        """The instance has entered the running state."""

    def instance_terminated(self, region: Region, instance_id: str) -> None:
        """The instance is shutting down. Its volumes are detached afterwards."""

    def volume_attached(self, region: Region, volume_id: str, instance_id: str) -> None:
        """A volume was attached by AttachVolume, rather than at launch."""

    def volume_detached(self, region: Region, volume_id: str, instance_id: str) -> None:
        """A volume that outlives its instance was detached, or the instance has gone."""

    def private_address(self, region: Region, subnet_id: str, description: str) -> str | None:
        """Chooses a new network interface's address. None takes the next free one."""
        return None

    def load_balancer_dns_name(self, region: Region, name: str) -> str | None:
        """Chooses a new load balancer's DNS name. None makes one up as AWS does."""
        return None
