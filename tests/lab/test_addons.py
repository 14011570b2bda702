"""Add-ons follow the spec without a roll, and outsiders can verify the cluster's tokens."""

import base64
import json
import re
import tarfile
import urllib.request

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from lab.account import client
from lab.cluster import eventually
from lab.images import write_archive
from lab.layout import ACCOUNT, AWS_ENDPOINT, REGION

GREETING = b"""\
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data:
  text: {{ .Values.text | quote }}
  chart: {{ .Chart.Version | quote }}
"""


def publish_chart(cluster, version):
    contents = {
        "greeting/Chart.yaml": f"apiVersion: v2\nname: greeting\nversion: {version}\n".encode(),
        "greeting/templates/greeting.yaml": GREETING,
    }
    with tarfile.open(cluster.charts / f"greeting-{version}.tgz", "w:gz") as archive:
        write_archive(archive, contents)


def test_a_chart_is_installed_changed_and_removed(cluster):
    def greetings():
        found = cluster.get("configmaps", "--namespace=greeter")["items"]
        return [each["data"] for each in found if each["metadata"]["name"] == "hello"]

    chart = {
        "name": "hello",
        "chart": "greeting",
        "repository": "https://charts.lab.test",
        "namespace": "greeter",
    }
    instances = cluster.instances().keys()
    for version, text in (("1.0.0", "good morning"), ("1.1.0", "it's $(late) {{ now }}")):
        publish_chart(cluster, version)
        cluster.spec["charts"] = [{**chart, "version": version, "values": {"text": text}}]
        cluster.apply()
        wanted = [{"text": text, "chart": version}]
        eventually(f"version {version}", lambda wanted=wanted: greetings() == wanted)
        cluster.validate()

    del cluster.spec["charts"]
    cluster.apply()
    eventually("the chart's objects to go", lambda: not greetings())
    cluster.validate()
    assert not cluster.get("secrets", "--namespace=greeter", "--selector=owner=helm")["items"]
    assert not any(
        instance in cluster.kedger("rolling-update", "cluster") for instance in instances
    )


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def fetch_anonymously(url):
    bucket, key = re.fullmatch(rf"https://([^.]+)\.s3\.{REGION}\.amazonaws\.com/(.+)", url).groups()
    with urllib.request.urlopen(f"{AWS_ENDPOINT}/{bucket}/{key}") as reply:
        return json.load(reply)


def test_a_token_verifies_against_the_published_documents(cluster):
    token = cluster.kubectl("create", "token", "default", "--audience=amazonaws.com").strip()
    signed, _, signature = token.rpartition(".")
    header, claims = (json.loads(decode(part)) for part in signed.split("."))
    assert claims["sub"] == "system:serviceaccount:default:default"

    discovery = fetch_anonymously(f"{claims['iss']}/.well-known/openid-configuration")
    assert discovery["issuer"] == claims["iss"]
    assert header["alg"] in discovery["id_token_signing_alg_values_supported"]
    keys = {key["kid"]: key for key in fetch_anonymously(discovery["jwks_uri"])["keys"]}
    numbers = (int.from_bytes(decode(keys[header["kid"]][name])) for name in "en")
    public_key = rsa.RSAPublicNumbers(*numbers).public_key()
    public_key.verify(decode(signature), signed.encode(), padding.PKCS1v15(), SHA256())

    provider = f"arn:aws:iam::{ACCOUNT}:oidc-provider/{claims['iss'].removeprefix('https://')}"
    trusted = client("iam").get_open_id_connect_provider(OpenIDConnectProviderArn=provider)
    assert set(claims["aud"]) <= set(trusted["ClientIDList"])
