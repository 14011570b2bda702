"""Prints what the sandbox's account holds. Runs as a script, so that it need not load moto."""

import argparse
import json
import os
import urllib.request


def main() -> None:
    parser = argparse.ArgumentParser(prog="sandbox-account", description="Lists the resources.")
    parser.add_argument("--json", action="store_true", help="print the whole snapshot")
    parser.add_argument("--anonymous", action="store_true", help="show names in place of ids")
    args = parser.parse_args()
    url = f"{os.environ['KEDGER_SANDBOX_CONTROL']}/snapshot?anonymous={args.anonymous:d}"
    with urllib.request.urlopen(url) as reply:
        snapshot = json.load(reply)
    if args.json:
        print(json.dumps(snapshot, indent=2))
        return
    for kind, resources in snapshot.items():
        for resource_id, resource in resources.items():
            name = resource.get("Tags", {}).get("Name", "")
            short_id = (
                resource_id.split(":", 5)[-1] if resource_id.startswith("arn:") else resource_id
            )
            print(f"{kind:24} {short_id}  {'' if name in short_id else name}".rstrip())


if __name__ == "__main__":
    main()
