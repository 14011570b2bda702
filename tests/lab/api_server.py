"""A real API server and etcd on loopback, with no nodes."""

import contextlib
import json
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab import downloads
from lab.system import run

TOKEN = "secret"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(directory: Path, *flags: str) -> Iterator[int]:
    """Gives the port, before the server is ready, and leaves a kubeconfig in the directory."""
    etcd_url, port = f"http://127.0.0.1:{free_port()}", free_port()
    key, tokens = directory / "key.pem", directory / "tokens"
    run("openssl", "genrsa", "-out", key)
    tokens.write_text(f"{TOKEN},admin,admin,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    kubeconfig = {
        "clusters": [{"name": "a", "cluster": server}],
        "users": [{"name": "a", "user": {"token": TOKEN}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    (directory / "kubeconfig").write_text(json.dumps(kubeconfig))
    etcd = [
        downloads.debian() / "programs/usr/bin/etcd",
        f"--data-dir={directory}/etcd",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        "--unsafe-no-fsync",
    ]
    api_server = [
        downloads.kubernetes(downloads.KUBERNETES_VERSIONS[-1]) / "kube-apiserver",
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={directory}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        *flags,
    ]
    with (directory / "servers.log").open("w") as log:
        processes = [subprocess.Popen(each, stdout=log, stderr=log) for each in (etcd, api_server)]
    try:
        yield port
    finally:
        for process in processes:
            process.kill()
            process.wait()
