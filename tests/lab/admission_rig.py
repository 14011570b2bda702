"""A control plane's admission service with no node around it, so that a thousand workers fit.

The scripts are those that `kedger` rendered. They run in the lab's image under the control plane's
role, against a sandbox, a metadata service and a real API server of their own, all on loopback.
"""

import contextlib
import json
import os
import secrets
import socket
import ssl
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import api_server, downloads
from lab.account import Json
from lab.cluster import eventually
from lab.internet import QuietServer
from lab.system import in_background
from sandbox import Sandbox
from sandbox.model import AwsError
from sandbox.shell import ACCOUNT, BUCKET, REGION, environment

NAME = "admission.example.com"
GROUP_LABEL = "kops.k8s.io/instancegroup"
ENTER = """
mount -t overlay -o "lowerdir=$1,upperdir=disk,workdir=work" overlay root
mount --rbind /dev root/dev
mount -t proc proc root/proc
mount -t tmpfs tmpfs root/run
mkdir root/run/kedger
exec chroot root bash -ec "$2"
"""
MAKE_KEYS = """
. /opt/kedger/lib/common.sh; . /opt/kedger/lib/role.sh
fetch_keys
cd $PKI
new_key admin.key
openssl pkey -in admin.key -pubout -out admin.pub
issue admin.pub /O=system:masters/CN=admin clientAuth,serverAuth IP:127.0.0.1 >admin.crt
"""


@dataclass
class Worker:
    id: str
    caller: str
    config: str

    def request(self, name: str = "") -> str:
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name or self.id)])
        key = ec.generate_private_key(ec.SECP256R1())
        signed = x509.CertificateSigningRequestBuilder(subject).sign(key, hashes.SHA256())
        return f"config {self.config}\n{signed.public_bytes(serialization.Encoding.PEM).decode()}"


class Rig:
    def __init__(self, directory: Path, stack: contextlib.ExitStack) -> None:
        self._directory, self._stack = directory, stack
        self.log = directory / "admit.log"
        self.sandbox = stack.enter_context(Sandbox())
        self.region = self.sandbox.account(ACCOUNT).region(REGION)
        self._make_cluster()
        self._environment = {
            "PATH": "/usr/sbin:/usr/bin",
            "AWS_ENDPOINT_URL": self.sandbox.url,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self._serve_metadata(),
        }
        self._install()
        self._start_api_server()

    def aws(self, service: str, action: str, **params: Any) -> Json:
        return self.sandbox.call(ACCOUNT, service, action, params, REGION)

    def kube(self, method: str, path: str, body: Json | None = None) -> Json:
        headers = {"Authorization": f"Bearer {api_server.TOKEN}"}
        self._api.request(method, path, json.dumps(body) if body else None, headers)
        return dict(json.load(self._api.getresponse()))

    def launch(self, count: int = 1) -> list[Worker]:
        instances = self.aws(
            "ec2",
            "RunInstances",
            LaunchTemplate={"LaunchTemplateName": f"nodes-{REGION}a.{NAME}"},
            SubnetId=self._control_plane["SubnetId"],
            MinCount=count,
            MaxCount=count,
        )["Instances"]
        role = self.aws("iam", "GetRole", RoleName=f"nodes.{NAME}")["Role"]["RoleId"]
        config = self._key("/config/nodes/").removeprefix(self._root)
        return [Worker(it["InstanceId"], f"{role}:{it['InstanceId']}", config) for it in instances]

    def ask(self, worker: Worker, request: str) -> None:
        key = f"{self._root}join/requests/{worker.caller}"
        self.aws("s3", "PutObject", Bucket=BUCKET, Key=key, Body=request.encode())

    def answer(self, worker: Worker) -> str:
        key = f"{self._root}join/answers/{worker.caller}"
        try:
            return str(self.aws("s3", "GetObject", Bucket=BUCKET, Key=key)["Body"].decode())
        except AwsError:
            return ""

    def stored(self, prefix: str) -> list[str]:
        """The keys under `join/` of which the bucket keeps anything."""
        reply = self.aws(
            "s3", "ListObjectVersions", Bucket=BUCKET, Prefix=f"{self._root}join/{prefix}"
        )
        return [each["Key"] for each in reply.get("Versions", []) + reply.get("DeleteMarkers", [])]

    def register(self, name: str, instance_id: str) -> None:
        """As a kubelet would."""
        spec = {"providerID": f"aws:///{REGION}a/{instance_id}"}
        made = self.kube("POST", "/api/v1/nodes", {"metadata": {"name": name}, "spec": spec})
        if made["kind"] != "Node":
            raise RuntimeError(made["message"])

    def labels(self, name: str) -> Json:
        return dict(self.kube("GET", f"/api/v1/nodes/{name}")["metadata"].get("labels", {}))

    def on_node(self, script: str, **options: Any) -> subprocess.Popen[bytes]:
        isolated = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
        command = [*isolated, "sh", "-ec", ENTER, "sh", str(downloads.debian() / "root"), script]
        return subprocess.Popen(command, cwd=self._directory, env=self._environment, **options)

    @contextlib.contextmanager
    def admitting(
        self,
    ) -> Iterator[int]:
        """Gives the id of the service's process."""
        with self.log.open("w") as log:
            service = self.on_node("exec /opt/kedger/bin/admit", stderr=log)
        try:
            children = Path(f"/proc/{service.pid}/task/{service.pid}/children")
            while not (pid := children.read_text()):
                os.sched_yield()
            yield int(pid)
        finally:
            service.kill()
            service.wait()

    def _key(self, part: str) -> str:
        listing = self.aws("s3", "ListObjectsV2", Bucket=BUCKET)["Contents"]
        return next(str(each["Key"]) for each in listing if part in each["Key"])

    def _make_cluster(self) -> None:
        location = {"LocationConstraint": REGION}
        self.aws("s3", "CreateBucket", Bucket=BUCKET, CreateBucketConfiguration=location)
        versioned = {"Status": "Enabled"}
        self.aws("s3", "PutBucketVersioning", Bucket=BUCKET, VersioningConfiguration=versioned)
        subprocess.run(
            [os.environ["KEDGER_BIN"], "create", "cluster", NAME, f"--zones={REGION}a", "--yes"],
            env=environment(self.sandbox.url, self._directory) | {"HOME": str(self._directory)},
            check=True,
            capture_output=True,
        )
        self._root = self._key("/config/keys").removesuffix("config/keys")
        role = [{"Name": "tag-key", "Values": ["k8s.io/role/control-plane"]}]
        (found,) = self.aws("ec2", "DescribeInstances", Filters=role)["Reservations"]
        self._control_plane = found["Instances"][0]

    def _serve_metadata(self) -> str:
        instance = self._control_plane["InstanceId"]
        keys = json.dumps(self.sandbox.instance_credentials(ACCOUNT, REGION, instance))

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.end_headers()
                self.wfile.write((keys if self.path.endswith("/any") else "any").encode())

            do_PUT = do_GET

            def log_message(self, *_: object) -> None:
                pass

        server = self._stack.enter_context(QuietServer(("127.0.0.1", 0), Handler))
        in_background(server.serve_forever)
        self._stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.socket.getsockname()[1]}"

    def _install(self) -> None:
        """Runs the user data and the configuration up to where each would start something."""
        for name in ("disk", "work", "root"):
            (self._directory / name).mkdir()
        instance = self._control_plane["InstanceId"]
        user_data = self.region.user_data[instance].decode()
        config = self.aws("s3", "GetObject", Bucket=BUCKET, Key=self._key("/config/control-plane/"))
        for script in (
            user_data.partition("systemctl daemon-reload")[0],
            config["Body"].decode().removesuffix("exec /opt/kedger/bin/boot\n"),
            MAKE_KEYS,
        ):
            (self._directory / "disk/script").write_text(script)
            if self.on_node("bash /script").wait():
                raise RuntimeError(f"this failed on the node: {script[:200]}")

    def _start_api_server(self) -> None:
        pki = self._directory / "disk/etc/kubernetes/pki"
        port = self._stack.enter_context(
            api_server.running(
                self._directory,
                f"--client-ca-file={pki}/ca.crt",
                f"--tls-cert-file={pki}/admin.crt",
                f"--tls-private-key-file={pki}/admin.key",
            )
        )
        with (self._directory / "disk/opt/kedger/lib/settings.sh").open("a") as settings:
            settings.write(f"API_HOST=127.0.0.1:{port}\n")
        trust = ssl.create_default_context(cafile=pki / "ca.crt")
        lease = {
            "metadata": {"name": "kube-controller-manager"},
            "spec": {"holderIdentity": f"{socket.gethostname()}_{secrets.token_hex(4)}"},
        }

        def lead() -> bool:
            self._api = HTTPSConnection("127.0.0.1", port, context=trust)
            leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
            with contextlib.suppress(OSError):
                return bool(self.kube("POST", leases, lease)["kind"] == "Lease")
            return False

        eventually("the API server", lead)
