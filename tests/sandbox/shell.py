"""What scripts/sandbox runs: a shell or a command that can reach only an emulated account."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from sandbox import Sandbox, publishers, strict

ACCOUNT = "123456789012"
REGION = "eu-west-1"
BUCKET = "kedger-state"
_CLEARED = ("AWS_", "KOPS_", "S3_", "KEDGER_STATE_STORE", "KEDGER_CLUSTER_NAME", "PYTHONPATH")
# A shell would run these, and they could export real credentials again.
_STARTUP_HOOKS = ("BASH_ENV", "ENV", "PROMPT_COMMAND")

_GREETING = f"""\
This shell has an emulated AWS account, which is gone when you exit.
The state store is s3://{BUCKET}. Try:

  kedger create cluster --name demo.example.com --zones {REGION}a --yes
  sandbox-account          # what the account holds; `sandbox-account --json` for every setting
"""


def environment(url: str, scratch: Path) -> dict[str, str]:
    (scratch / "authority.crt").write_text(publishers.authority())
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_CLEARED) and name not in _STARTUP_HOOKS
    }
    return kept | {
        "AWS_ACCESS_KEY_ID": f"SANDBOX{ACCOUNT}",
        "AWS_SECRET_ACCESS_KEY": "sandbox",
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "KEDGER_STATE_STORE": f"s3://{BUCKET}",
        "KEDGER_SANDBOX_URL": url,
        "KEDGER_SANDBOX_CONTROL": f"{url}/_sandbox/{ACCOUNT}",
        "KUBECONFIG": str(scratch / "kubeconfig"),
        "PATH": f"{scratch}{os.pathsep}{kept.get('PATH', os.defpath)}",
        **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        "SSL_CERT_FILE": str(scratch / "authority.crt"),
        "ZDOTDIR": str(scratch),
        "PS1": r"(sandbox) \W \$ ",
    }


def _install_commands(directory: Path) -> None:
    (directory / "kedger").symlink_to(Path(os.environ["KEDGER_BIN"]).resolve())
    viewer = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("show_account.py"))])
    (directory / "sandbox-account").write_text(f'#!/bin/sh\nexec {viewer} "$@"\n')
    (directory / "sandbox-account").chmod(0o755)


def main(command: list[str]) -> int:
    with Sandbox() as sandbox, tempfile.TemporaryDirectory(prefix="kedger-sandbox-") as scratch:
        location = {"CreateBucketConfiguration": {"LocationConstraint": REGION}}
        sandbox.call(ACCOUNT, "s3", "CreateBucket", {"Bucket": BUCKET, **location}, REGION)
        if command[:1] == ["--strict"]:
            command = command[1:]
            strict.impose(sandbox.account(ACCOUNT).region(REGION), None, [])
        _install_commands(Path(scratch))
        if not command:
            print(_GREETING, file=sys.stderr)
        try:
            child = subprocess.Popen(
                command or ["bash", "--noprofile", "--norc"],
                env=environment(sandbox.url, Path(scratch)),
            )
        except OSError as error:
            print(f"error: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127
        # Ctrl-C is for the command, which needs AWS to stay up while it winds down.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status = child.wait()
        return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
