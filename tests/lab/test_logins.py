"""People log in through the real aws-iam-authenticator, and an upgrade names what it breaks."""

import json
import os
import subprocess
import tarfile

import pytest

from lab.account import client
from lab.cluster import NEW_VERSION, OLD_VERSION, Cluster, CommandFailed, eventually
from lab.images import write_archive
from lab.layout import ACCOUNT, CA_CERTIFICATE, STATE_BUCKET
from lab.stack import AUTHENTICATOR_TRUSTS

AUDIT_LOG = "/var/log/kube-audit/audit.log"
REMOVED_API = "admissionregistration.k8s.io/v1beta1"


def policy(**statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


class Member:
    """Someone in a role that may read what the manual lists, and not the keys."""

    def __init__(self, cluster, role, name):
        iam, trust = client("iam"), policy(Action="sts:AssumeRole", Principal={"AWS": ACCOUNT})
        made = iam.create_role(RoleName=role, Path="/team/", AssumeRolePolicyDocument=trust)
        self.arn = made["Role"]["Arn"]
        keys = ("clusters/*", "nodes/*/config/discovery", "nodes/*/config/authority")
        readable = [f"arn:aws:s3:::{STATE_BUCKET}/_kedger/{key}" for key in keys]
        reads = policy(Action="s3:GetObject", Resource=readable)
        iam.put_role_policy(RoleName=role, PolicyName="reads", PolicyDocument=reads)
        session = client("sts").assume_role(RoleArn=self.arn, RoleSessionName=name)["Credentials"]
        home = cluster.directory / role
        home.mkdir()
        self.environment = os.environ | {
            "AWS_ACCESS_KEY_ID": session["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": session["SecretAccessKey"],
            "AWS_SESSION_TOKEN": session["SessionToken"],
            "HOME": str(home),
            "KUBECONFIG": str(home / "kubeconfig"),
        }
        self.export = [os.environ["KEDGER_BIN"], "export", "kubeconfig", cluster.name]

    def run(self, *command):
        done = subprocess.run(
            command, env=self.environment, input="", capture_output=True, text=True
        )
        if done.returncode:
            raise CommandFailed(done.stderr)
        return done.stdout

    def kubectl(self, *arguments):
        return self.run("kubectl", "--request-timeout=20s", *arguments)

    def identity(self):
        return json.loads(self.kubectl("auth", "whoami", "-o", "json"))["status"]["userInfo"]

    def is_refused(self):
        try:
            self.kubectl("get", "--raw=/api")
        except CommandFailed as failure:
            return "must be logged in" in str(failure)
        return False


@pytest.fixture(scope="module")
def cluster(launch):
    """It gets its logins while it runs, as most clusters will."""
    made = Cluster("logins", OLD_VERSION)
    made.add_group("workers", ["a"], 1)
    made.spec["kubeAPIServer"] = {"runtimeConfig": {REMOVED_API: "true"}}
    authority = {"path": AUTHENTICATOR_TRUSTS, "content": CA_CERTIFICATE.read_text()}
    made.spec["fileAssets"] = [authority | {"roles": ["ControlPlane"]}]
    launch(made)
    made.spec["authentication"] = {"aws": {"backendMode": "CRD"}}
    made.apply()
    eventually("the authenticator", lambda: authenticator(made)["status"]["numberReady"])
    made.kedger("rolling-update", "cluster", "--yes")
    made.validate()
    return made


def authenticator(cluster):
    return cluster.get("daemonset", "aws-iam-authenticator", "--namespace=kube-system")


def map_identities(cluster, *mappings):
    cluster.spec["authentication"]["aws"]["identityMappings"] = list(mappings)
    cluster.apply()
    assert "No rolling-update" in cluster.kedger("rolling-update", "cluster")


def test_a_mapped_role_logs_in_without_the_keys_until_its_mapping_goes(cluster):
    ada = Member(cluster, "developers", "ada@example.com")
    with pytest.raises(CommandFailed, match="AccessDenied"):
        ada.run(*ada.export, "--admin")
    ada.run(*ada.export)
    assert ada.is_refused()

    map_identities(
        cluster, {"arn": ada.arn, "username": "dev:{{SessionNameRaw}}", "groups": ["dev"]}
    )
    assert eventually("the login", ada.identity)["username"] == "dev:ada@example.com"
    with pytest.raises(CommandFailed, match="forbidden"):
        ada.kubectl("create", "configmap", "by-ada")
    cluster.kubectl("create", "rolebinding", "dev", "--clusterrole=cluster-admin", "--group=dev")
    eventually("the binding", lambda: ada.kubectl("create", "configmap", "by-ada"))

    (member,) = cluster.instances("control-plane-a")
    logged = eventually("the audit log", lambda: cluster.on(member, f"grep by-ada {AUDIT_LOG}"))
    user = json.loads(logged.splitlines()[-1])["user"]
    assert user["username"] == "dev:ada@example.com"
    assert user["extra"]["arn"][0].endswith(":assumed-role/developers/ada@example.com")

    map_identities(cluster)
    eventually("the login to end", ada.is_refused)


def test_mappings_can_also_be_objects(cluster):
    bob = Member(cluster, "auditors", "bob")
    bob.run(*bob.export)
    cluster.create(
        {
            "apiVersion": "iamauthenticator.k8s.aws/v1alpha1",
            "kind": "IAMIdentityMapping",
            "metadata": {"name": "auditors"},
            "spec": {"arn": bob.arn.replace("/team/", "/"), "username": "auditor"},
        }
    )
    assert eventually("the login", bob.identity)["username"] == "auditor"


def test_the_authenticator_sees_nothing_of_the_hosts_but_its_own_key(cluster):
    volumes = authenticator(cluster)["spec"]["template"]["spec"]["volumes"]
    (directory,) = [volume["hostPath"]["path"] for volume in volumes if "hostPath" in volume]
    (member,) = cluster.instances("control-plane-a")
    files = set(cluster.on(member, f"ls {directory}").split())
    assert files == {"cert.pem", "key.pem", os.path.basename(AUTHENTICATOR_TRUSTS)}
    issuer = cluster.on(member, f"openssl x509 -in {directory}/cert.pem -noout -issuer")
    assert "aws-iam-authenticator" in issuer


def test_the_plugin_gives_an_administrator_a_certificate_each_time(cluster):
    file = cluster.directory / "with-plugin"
    cluster.kedger("export", "kubeconfig", "--auth-plugin", f"--kubeconfig={file}")
    assert "client-key-data" not in file.read_text()
    assert "kubeadm:cluster-admins" in cluster.kubectl(f"--kubeconfig={file}", "auth", "whoami")


def test_an_upgrade_names_a_removed_api_and_a_chart_that_stops_short(cluster):
    chart = b'apiVersion: v2\nname: dated\nversion: 1.0.0\nkubeVersion: "<1.34.0-0"\n'
    with tarfile.open(cluster.charts / "dated-1.0.0.tgz", "w:gz") as archive:
        write_archive(archive, {"dated/Chart.yaml": chart})
    repository = "https://charts.lab.test"
    cluster.spec["charts"] = [{"name": "dated", "repository": repository, "version": "1.0.0"}]
    cluster.apply()
    deployed = "--selector=owner=helm,status=deployed"
    eventually("the chart", lambda: cluster.get("secrets", deployed)["items"])
    cluster.kubectl("get", f"--raw=/apis/{REMOVED_API}/validatingadmissionpolicies")

    said = cluster.kedger("upgrade", "cluster", "--kubernetes-version", NEW_VERSION)
    rows = [line.split() for line in said.splitlines()]
    assert [REMOVED_API, "validatingadmissionpolicies"] in [row[:2] for row in rows]
    assert ["dated", "1.0.0", "<1.34.0-0", "spec.charts"] in rows
    assert "was checked" not in said
