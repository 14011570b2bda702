"""Kubernetes's conformance tests, and as many of their images as can be made from packages."""

from pathlib import Path

from lab import downloads, images, upstream
from lab.images import ANY_TAG, Contents, Images, image

KUBERNETES = upstream.kubernetes(upstream.KUBERNETES_VERSIONS[-1])
# By a part of their names, the tests that cannot run here, and why.
NOT_RUN = {
    "Sample API Server": "its image is built from Kubernetes 1.29",
}
NGINX = b"""\
daemon off;
user root;
pid /tmp/nginx.pid;
events {}
http { access_log off; server { listen 80; root /usr/share/nginx/html; } }
"""
ACCOUNTS: Contents = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nuser-defined-in-image:x:1000:1000::/:/bin/sh\n",
    "etc/group": b"root:x:0:\nuser-defined-in-image:x:1000:\n"
    b"group-defined-in-image:x:50000:user-defined-in-image\n",
}


def runner() -> list[Path]:
    """Ginkgo, which runs the tests side by side, and the tests."""
    return [upstream.GINKGO.program("ginkgo"), KUBERNETES.program("test/e2e", test=True)]


def workload_images() -> Images:
    sources = KUBERNETES.source() / "test/images"
    root = downloads.debian_with("bind9-dnsutils", "netcat-openbsd", "nginx-light", "socat")
    programs = ("bash", "curl", "dig", "getent", "ip", "nc.openbsd", "socat", "ss")
    tools: Contents = {
        **images.shell(),
        **images.with_libraries(root, *(f"/usr/bin/{name}" for name in programs)),
        **dict.fromkeys(("bin/sh", "bin/bash"), "/usr/bin/bash"),
        **ACCOUNTS,
        "bin/nc": "/usr/bin/nc.openbsd",
    }
    agnhost: Contents = {
        **tools,
        **{name: sources / "agnhost/porter" / name for name in ("localhost.crt", "localhost.key")},
        "agnhost": KUBERNETES.program("test/images/agnhost"),
        "agnhost-2": "agnhost",
        "uploads/.keep": b"",
    }
    nginx: Contents = {
        **images.shell(),
        **images.with_libraries(root, "/usr/sbin/nginx"),
        **ACCOUNTS,
        **dict.fromkeys(("var/lib/nginx/.keep", "var/log/nginx/.keep"), b""),
        "etc/nginx/nginx.conf": NGINX,
        "usr/share/nginx/html/index.html": root / "usr/share/nginx/html/index.html",
    }
    found = {
        "agnhost": image("agnhost", agnhost, "/agnhost", Cmd=["pause"]),
        "glibc-dns-testing": image("dns-tools", tools, Cmd=["bash"]),
        "nginx": image("nginx", nginx, Cmd=["nginx"]),
        "nonroot": image("nonroot", images.shell(), Cmd=["sh"], User="1234"),
    }
    for pet in ("kitten", "nautilus"):
        pages = {file.name: file for file in sorted((sources / pet / "html").iterdir())}
        found[pet] = image(pet, {**agnhost, **pages}, "/agnhost", Cmd=["test-webserver"])
    return {(name, ANY_TAG): directory for name, directory in found.items()}
