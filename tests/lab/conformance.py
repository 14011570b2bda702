"""Kubernetes's conformance tests, and as many of their images as can be made from packages."""

from pathlib import Path

from lab import downloads, images, upstream
from lab.images import ANY_TAG, Contents, Images, Setuid, image

KUBERNETES = upstream.kubernetes(upstream.KUBERNETES_VERSIONS[-1])
# By a part of their names, the tests that cannot run here, and why.
NOT_RUN = {
    "Sample API Server": "the lab does not build its image, which holds an older API server",
    "should not write to root filesystem": "it expects busybox's words for the error, not bash's",
}
BUSYBOX_TAG = "1.37.0-2"
# A test mounts an image as a volume, and knows its files by the name of upstream's base.
OS_RELEASE = b'NAME="In place of Alpine Linux"\n'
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
    programs = ("curl", "dig", "getent", "ip", "nc.openbsd", "socat", "ss")
    # The shell of Debian's busybox drops variables with names like `data-1`, which tests look for.
    shell: Contents = {
        **images.shell(),
        **images.with_libraries(root, "/usr/bin/bash"),
        **dict.fromkeys(("bin/sh", "bin/bash"), "/usr/bin/bash"),
    }
    tools: Contents = {
        **shell,
        **images.with_libraries(root, *(f"/usr/bin/{name}" for name in programs)),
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
    escalating = {"nnp": Setuid(KUBERNETES.program("test/images/nonewprivs"))}
    found = {
        "agnhost": image("agnhost", agnhost, "/agnhost", Cmd=["pause"]),
        "glibc-dns-testing": image("dns-tools", tools, Cmd=["bash"]),
        "nginx": image("nginx", nginx, Cmd=["nginx"]),
        "nonewprivs": image("nonewprivs", escalating, Cmd=["/nnp"]),
        "nonroot": image("nonroot", images.shell(), Cmd=["sh"], User="1234"),
    }
    for pet in ("kitten", "nautilus"):
        pages = {file.name: file for file in sorted((sources / pet / "html").iterdir())}
        contents = {**agnhost, **pages, "etc/os-release": OS_RELEASE}
        found[pet] = image(pet, contents, "/agnhost", Cmd=["test-webserver"])
    return {
        ("busybox", BUSYBOX_TAG): image("busybox-with-bash", shell, Cmd=["sh"]),
        **{(name, ANY_TAG): directory for name, directory in found.items()},
    }
