"""An AWS on loopback: moto, corrected where it differs from AWS. See docs/sandbox.md."""

# `boot` has to run before anything else imports moto's services.
from sandbox import boot as boot
from sandbox.account import Account
from sandbox.hooks import Hooks
from sandbox.model import AwsError
from sandbox.server import Sandbox

__all__ = ["Account", "AwsError", "Hooks", "Sandbox"]
