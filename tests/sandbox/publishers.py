"""The checksum files of download sites, for any version. Their digests match no real file."""

import functools
import hashlib
import re
import socket
import ssl
import tempfile
import threading
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOSTS = ("artifacts.k8s.io", "dl.k8s.io", "get.helm.sh", "github.com")
_CHECKSUM_FILE = re.compile(r"/(SHA256SUMS|[^/]+\.sha256(sum)?)$")
_PEM = serialization.Encoding.PEM
_FIRST_USE = threading.Lock()


def authority() -> str:
    """The certificate that a client must trust."""
    with _FIRST_USE:
        return _identity()[0]


def serve(connection: socket.socket) -> None:
    """Answers one request on a connection that a client believes to be a tunnel."""
    with _FIRST_USE:
        tls = _identity()[1]
    with tls.wrap_socket(connection.dup(), server_side=True) as peer, peer.makefile("rb") as lines:
        path = lines.readline().split()[1].decode()
        while lines.readline().strip():
            pass
        is_known = _CHECKSUM_FILE.search(path)
        status = "200 OK" if is_known else "404 Not Found"
        body = hashlib.sha256(path.encode()).hexdigest() if is_known else ""
        head = f"HTTP/1.1 {status}\r\ncontent-length: {len(body)}\r\nconnection: close"
        peer.sendall(f"{head}\r\n\r\n{body}".encode())


@functools.cache
def _identity() -> tuple[str, ssl.SSLContext]:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=sandbox")
    today = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(today - timedelta(days=1))
        .not_valid_after(today + timedelta(days=30))
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, HOSTS)), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(_PEM)
    )
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate + secret)
        file.flush()
        tls.load_cert_chain(file.name)
    return certificate.decode(), tls
