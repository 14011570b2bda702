"""Loads moto without the work that makes it slow to start, to open an account and to list."""

import importlib
import os
import warnings
from functools import cache
from typing import Any
from unittest import mock

os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
os.environ["MOTO_ALLOW_NONEXISTENT_REGION"] = "true"
os.environ["MOTO_S3_IGNORE_SUBDOMAIN_BUCKETNAME"] = "true"
os.environ.pop("MOTO_ACCOUNT_ID", None)
# moto makes boto3 sessions, which must not pick up anyone's profile.
os.environ.pop("AWS_PROFILE", None)
os.environ.pop("AWS_DEFAULT_PROFILE", None)
warnings.filterwarnings("ignore", message=".*does not match an error shape.*")


def _import_ec2_without_offerings() -> None:
    """The catalogue loads a region's instance type offerings when they are first asked for."""
    utils = importlib.import_module("moto.utilities.utils")
    load = utils.load_resource

    def load_unless_offerings(path: str, *args: Any, **kwargs: Any) -> Any:
        return [] if "instance_type_offerings" in path else load(path, *args, **kwargs)

    with mock.patch.object(utils, "load_resource", load_unless_offerings):
        importlib.import_module("moto.ec2.models")


def _patch() -> None:
    from moto.core.base_backend import AccountSpecificBackend
    from moto.ec2.models import EC2Backend
    from moto.ec2.models.core import TaggedEC2Resource

    list_regions = AccountSpecificBackend._generate_regions.__wrapped__
    regions = cache(lambda service: list_regions(None, service))
    AccountSpecificBackend._generate_regions = lambda _, service: regions(service)

    def init_without_default_vpc(self: Any, region_name: str, account_id: str) -> None:
        with mock.patch.object(self, "create_default_vpc", lambda: None):
            init(self, region_name, account_id)

    init = EC2Backend.__init__
    EC2Backend.__init__ = init_without_default_vpc

    # moto scans every tag of the region for each resource that it lists.
    TaggedEC2Resource.get_tags = lambda self: [
        {"key": key, "value": value}
        for key, value in self.ec2_backend.tags.get(self.id, {}).items()
    ]


_import_ec2_without_offerings()
_patch()
