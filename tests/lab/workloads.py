"""Small applications for the tests, made of busybox."""

import contextlib
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any

from lab.account import Json
from lab.cluster import BUSYBOX, Cluster, eventually
from lab.internet import QuietServer
from lab.layout import SERVICES_ADDRESS
from lab.system import in_background


def resource(api_version: str, kind: str, name: str, **fields: Any) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def deployment(name: str, replicas: int, script: str, container: Json, pod: Json) -> Json:
    labels = {"app": name}
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
    }
    command = ["sh", "-c", f"trap exit TERM; {script}"]
    containers = [{"name": name, "image": BUSYBOX, "command": command, **container}]
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": containers, "topologySpreadConstraints": [spread], **pod},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return resource("apps/v1", "Deployment", name, spec=spec)


def web(name: str, replicas: int, **pod: Any) -> list[Json]:
    """A Service whose pods answer with the name of their node."""
    script = "mkdir /www; echo $NODE > /www/index.html; httpd -f -p 8080 -h /www & wait"
    container = {
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
        # Every node has to hear that the pod is going before it goes.
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
    }
    service = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
    return [
        deployment(name, replicas, script, container, pod),
        resource("v1", "Service", name, spec=service),
    ]


def idle(name: str, **pod: Any) -> Json:
    """A pod for `kubectl exec deployment/NAME`."""
    return deployment(name, 1, "sleep inf & wait", {}, pod)


def budget(name: str, **limit: int) -> Json:
    spec = {"selector": {"matchLabels": {"app": name}}, **limit}
    return resource("policy/v1", "PodDisruptionBudget", name, spec=spec)


def await_ready(cluster: Cluster, *deployments: str) -> None:
    def ready(name: str) -> bool:
        found = cluster.get("deployment", name)
        counts = [found["status"].get(count) for count in ("readyReplicas", "updatedReplicas")]
        current = found["status"].get("observedGeneration") == found["metadata"]["generation"]
        return current and counts == [found["spec"]["replicas"]] * 2

    eventually(f"{' and '.join(deployments)} to be ready", lambda: all(map(ready, deployments)))


def await_balancer(cluster: Cluster, kind: str, name: str) -> str:
    """The host name of a Service's or an Ingress's load balancer."""
    path = "jsonpath={.status.loadBalancer.ingress[0].hostname}"
    return eventually("a balancer", lambda: cluster.kubectl("get", kind, name, "-o", path))


def await_answer(url: str) -> str:
    def answer() -> str | None:
        with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5) as reply:
            return str(reply.read().decode().strip())
        return None

    return eventually(f"an answer from {url}", answer)


@contextlib.contextmanager
def calling(cluster: Cluster, service: str) -> Iterator[list[str]]:
    """Keeps two pods calling a Service by name, and collects each outcome: `ok` or the error.

    The callers are drained like any pod, so they report to the test and not to their logs.
    """
    outcomes: list[str] = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            outcomes.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with QuietServer((SERVICES_ADDRESS, 0), Collector) as server:
        in_background(server.serve_forever)
        call = f"wget -q -T 10 -O /dev/null http://{service}.default.svc.cluster.local./"
        report = f"wget -q -O /dev/null http://{SERVICES_ADDRESS}:{server.socket.getsockname()[1]}"
        script = f"""
            until {call}; do sleep 1; done
            touch /started
            while :; do
              error=$({call} 2>&1) && outcome=ok || outcome="$(date +%T) $(hostname) $error"
              until {report} --post-data "$outcome"; do sleep 1; done
              sleep 0.2
            done
        """
        probe = {"exec": {"command": ["test", "-e", "/started"]}, "periodSeconds": 1}
        container = {"startupProbe": {**probe, "failureThreshold": 600}}
        pod = {"terminationGracePeriodSeconds": 15}
        cluster.create(deployment("caller", 2, script, container, pod))
        cluster.create(budget("caller", minAvailable=1))
        await_ready(cluster, "caller")
        try:
            yield outcomes
            seen = len(outcomes)
            eventually("the callers to go on", lambda: len(outcomes) > seen + 10)
            cluster.kubectl("delete", "deployment/caller", "poddisruptionbudget/caller")
        finally:
            server.shutdown()
