#!/usr/bin/python3
"""Stands in for the AWS cloud controller manager, inside the pod that the product installs.

It has only what the real one has: the pod's flags, cloud config and service account, and the
instance role. It initialises nodes, removes those whose instance is gone and keeps the pod routes.
It elects no leader and makes no load balancers.
"""

import argparse
import configparser
import hashlib
import hmac
import ipaddress
import json
import logging
import os
import signal
import ssl
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

Json = dict[str, Any]

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# What the real controller uses and this one does not: group, resource, verbs.
FURTHER_ACCESS = (
    ("", "nodes", "get watch update"),
    ("", "events", "create patch update"),
    ("", "services", "list watch patch update"),
    ("", "services/status", "patch update"),
    ("coordination.k8s.io", "leases", "create get update"),
)


def fetch(
    url: str,
    method: str = "GET",
    headers: Json | None = None,
    body: str | None = None,
    **options: Any,
) -> str:
    request = urllib.request.Request(
        url, None if body is None else body.encode(), headers or {}, method=method
    )
    try:
        with urllib.request.urlopen(request, timeout=30, **options) as reply:
            return str(reply.read().decode())
    except urllib.error.HTTPError as error:
        raise OSError(f"{method} {url}: {error.code} {error.read().decode()}") from None


def metadata(path: str) -> str:
    service = os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"]
    token = fetch(
        f"{service}/latest/api/token", "PUT", {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
    )
    return fetch(f"{service}/latest/meta-data/{path}", headers={"X-aws-ec2-metadata-token": token})


class Ec2:
    def __init__(self, region: str) -> None:
        self.region = region

    def call(self, action: str, parameters: dict[str, str]) -> Element:
        keys = json.loads(
            metadata(f"iam/security-credentials/{metadata('iam/security-credentials/')}")
        )
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        body = urllib.parse.urlencode({"Action": action, "Version": "2016-11-15", **parameters})
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {
            "content-type": "application/x-www-form-urlencoded",
            "host": urllib.parse.urlsplit(endpoint).netloc,
            "x-amz-date": now,
            "x-amz-security-token": keys["Token"],
        }
        signed, scope = ";".join(headers), f"{now[:8]}/{self.region}/ec2/aws4_request"
        lines = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join(
            ["POST", "/", "", *lines, "", signed, hashlib.sha256(body.encode()).hexdigest()]
        )
        claim = "\n".join(
            ["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(request.encode()).hexdigest()]
        )
        signature = f"AWS4{keys['SecretAccessKey']}".encode()
        for part in (*scope.split("/"), claim):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={keys['AccessKeyId']}/{scope}, "
            f"SignedHeaders={signed}, Signature={signature.hex()}"
        )
        reply = ElementTree.fromstring(fetch(f"{endpoint}/", "POST", headers, body))
        for element in reply.iter():
            element.tag = element.tag.rpartition("}")[2]
        return reply

    def instances(self, filter_name: str, value: str) -> list[Element]:
        reply = self.call(
            "DescribeInstances", {"Filter.1.Name": filter_name, "Filter.1.Value.1": value}
        )
        found = reply.findall("reservationSet/item/instancesSet/item")
        return [
            instance for instance in found if text(instance, "instanceState/name") != "terminated"
        ]


class Kubernetes:
    def __init__(self) -> None:
        self._server = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(SERVICE_ACCOUNT / "ca.crt")

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        headers = {
            "Authorization": f"Bearer {(SERVICE_ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json"
            if method == "PATCH"
            else "application/json",
        }
        reply = fetch(
            self._server + path,
            method,
            headers,
            json.dumps(body) if body else None,
            context=self._tls,
        )
        return dict(json.loads(reply))

    def require_access(self) -> None:
        for group, name, verbs in FURTHER_ACCESS:
            resource, _, subresource = name.partition("/")
            for verb in verbs.split():
                wanted = {
                    "group": group,
                    "resource": resource,
                    "subresource": subresource,
                    "verb": verb,
                }
                review = {"spec": {"resourceAttributes": {**wanted, "namespace": "kube-system"}}}
                reply = self.call(
                    "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review
                )
                if not reply["status"]["allowed"]:
                    raise OSError(f"the service account may not {verb} {name}")


def text(element: Element, path: str) -> str:
    return element.findtext(path) or ""


def tags(resource: Element) -> dict[str, str]:
    return {text(tag, "key"): text(tag, "value") for tag in resource.findall("tagSet/item")}


class Controller:
    def __init__(self, flags: argparse.Namespace) -> None:
        config = configparser.ConfigParser()
        config.read_string(
            Path(flags.cloud_config).read_text() if flags.cloud_config else "[Global]"
        )
        settings = {key: value.strip('"') for key, value in config["Global"].items()}
        self._ec2 = Ec2(settings.get("region") or metadata("placement/region"))
        (itself,) = self._ec2.instances("instance-id", metadata("instance-id"))
        self._cluster = settings.get("kubernetesclusterid") or tags(itself)["KubernetesCluster"]
        self._pod_range = (
            ipaddress.IPv4Network(flags.cluster_cidr)
            if flags.configure_cloud_routes == "true"
            else None
        )
        self._routed: dict[str, str] | None = None
        self._kubernetes = Kubernetes()
        self._kubernetes.require_access()

    def step(self) -> None:
        nodes = self._kubernetes.call("GET", "/api/v1/nodes")["items"]
        try:
            if self._pod_range:
                self._route(nodes, self._pod_range)
        finally:
            for node in nodes:
                try:
                    self._tend(node)
                except OSError as error:
                    logging.error("node %s: %s", node["metadata"]["name"], error)

    def _tend(self, node: Json) -> None:
        name = node["metadata"]["name"]
        conditions = node["status"].get("conditions", [])
        ready = any(
            condition["type"] == "Ready" and condition["status"] == "True"
            for condition in conditions
        )
        new = any(taint["key"] == UNINITIALIZED for taint in node["spec"].get("taints", []))
        # A kubelet that starts again clears its node's addresses.
        addressed = any(
            address["type"] == "InternalDNS" for address in node["status"].get("addresses", [])
        )
        if ready and addressed and not new:
            return
        if instance := self._instance(node):
            if not addressed:
                self._set_addresses(node, instance)
            if new:
                self._initialize(node, instance)
        elif not ready and node["spec"].get("providerID"):
            logging.info("deleting node %s: its instance is gone", name)
            self._kubernetes.call("DELETE", f"/api/v1/nodes/{name}")

    def _instance(self, node: Json) -> Element | None:
        name, provider_id = node["metadata"]["name"], node["spec"].get("providerID")
        if provider_id or name.startswith("i-"):
            instance_id = provider_id.rpartition("/")[2] if provider_id else name.partition(".")[0]
            if not instance_id.startswith("i-"):
                raise OSError(f"{provider_id} is not an instance")
            found = self._ec2.instances("instance-id", instance_id)
        else:
            found = list(filter(self._in_cluster, self._ec2.instances("private-dns-name", name)))
        return found[0] if found else None

    def _in_cluster(self, resource: Element) -> bool:
        found = tags(resource)
        return (
            f"kubernetes.io/cluster/{self._cluster}" in found
            or found.get("KubernetesCluster") == self._cluster
        )

    def _set_addresses(self, node: Json, instance: Element) -> None:
        addresses = {
            "InternalIP": text(instance, "privateIpAddress"),
            "ExternalIP": text(instance, "ipAddress"),
            "InternalDNS": text(instance, "privateDnsName"),
            "Hostname": text(instance, "privateDnsName"),
        }
        claimed = (
            node["metadata"].get("annotations", {}).get("alpha.kubernetes.io/provided-node-ip")
        )
        if claimed and claimed not in addresses.values():
            raise OSError(f"{claimed} is not an address of the instance")
        status = {
            "addresses": [
                {"type": kind, "address": address} for kind, address in addresses.items() if address
            ]
        }
        self._kubernetes.call(
            "PATCH", f"/api/v1/nodes/{node['metadata']['name']}/status", {"status": status}
        )

    def _initialize(self, node: Json, instance: Element) -> None:
        zone = text(instance, "placement/availabilityZone")
        zones = self._ec2.call("DescribeAvailabilityZones", {"ZoneName.1": zone})
        labels = {
            "topology.kubernetes.io/zone": zone,
            "topology.kubernetes.io/region": self._ec2.region,
            "topology.k8s.aws/zone-id": text(zones, "availabilityZoneInfo/item/zoneId"),
            "node.kubernetes.io/instance-type": text(instance, "instanceType"),
        }
        path = f"/api/v1/nodes/{node['metadata']['name']}"
        node = self._kubernetes.call("GET", path)
        node["metadata"]["labels"].update(labels)
        node["spec"].setdefault("providerID", f"aws:///{zone}/{text(instance, 'instanceId')}")
        node["spec"]["taints"] = [
            taint for taint in node["spec"].get("taints", []) if taint["key"] != UNINITIALIZED
        ]
        self._kubernetes.call("PUT", path, node)
        logging.info("initialized node %s", node["metadata"]["name"])

    def _route(self, nodes: list[Json], pod_range: ipaddress.IPv4Network) -> None:
        specs = [
            node["spec"]
            for node in nodes
            if "podCIDR" in node["spec"] and "providerID" in node["spec"]
        ]
        wanted = {spec["podCIDR"]: spec["providerID"].rpartition("/")[2] for spec in specs}
        if wanted == self._routed:
            return
        tables = self._ec2.call("DescribeRouteTables", {}).findall("routeTableSet/item")
        tables = list(filter(self._in_cluster, tables))
        if len(tables) != 1:
            raise OSError(
                f"found {len(tables)} route tables with the cluster's tag, and need exactly one"
            )
        table = {"RouteTableId": text(tables[0], "routeTableId")}
        present = {
            destination: text(route, "instanceId")
            for route in tables[0].findall("routeSet/item")
            if (destination := text(route, "destinationCidrBlock"))
            and ipaddress.IPv4Network(destination).subnet_of(pod_range)
        }
        for destination, _ in present.items() - wanted.items():
            self._ec2.call("DeleteRoute", {**table, "DestinationCidrBlock": destination})
        for destination, instance_id in wanted.items() - present.items():
            if self._ec2.instances("instance-id", instance_id):
                target = {"InstanceId": instance_id}
                self._ec2.call(
                    "ModifyInstanceAttribute", {**target, "SourceDestCheck.Value": "false"}
                )
                self._ec2.call(
                    "CreateRoute", {**table, **target, "DestinationCidrBlock": destination}
                )
        self._routed = wanted


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--cloud-provider", choices=["aws"], required=True)
    parser.add_argument("--cloud-config")
    parser.add_argument("--cluster-cidr")
    parser.add_argument("--configure-cloud-routes", nargs="?", const="true", default="true")
    flags, _ = parser.parse_known_args()
    if flags.configure_cloud_routes == "true" and not flags.cluster_cidr:
        parser.error("--configure-cloud-routes needs --cluster-cidr")
    controller = None
    while True:
        try:
            controller = controller or Controller(flags)
            controller.step()
        except OSError as error:
            logging.error("%s", error)
        time.sleep(1)


if __name__ == "__main__":
    main()
