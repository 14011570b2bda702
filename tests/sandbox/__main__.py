"""Serves the sandbox and prints its URL."""

import argparse
import contextlib
import os
import sys
import threading

from sandbox import Sandbox


def main() -> None:
    parser = argparse.ArgumentParser(prog="sandbox", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument(
        "--until-stdin-closes",
        action="store_true",
        help="exit with the process that holds our stdin, even if it is killed",
    )
    args = parser.parse_args()
    with Sandbox(args.host, args.port) as sandbox, contextlib.suppress(KeyboardInterrupt):
        print(sandbox.url, flush=True)
        if args.until_stdin_closes:
            sys.stdin.read()
        else:
            threading.Event().wait()
    # Collecting every account's objects would take seconds, and nothing needs it.
    os._exit(0)


main()
