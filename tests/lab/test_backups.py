"""Backups are taken and thinned out, and a running cluster goes back to one, and forth again."""

import json
from datetime import UTC, datetime, timedelta

from lab import workloads
from lab.account import client
from lab.cluster import eventually


def test_backups_are_scheduled_and_old_ones_go(cluster):
    first = eventually("the first backup", cluster.backups)[0]
    assert first["reason"] == "scheduled"
    bucket, _, prefix = first["url"].removeprefix("s3://").rpartition("/")[0].partition("/")

    def key(days, time, reason):
        day = datetime.now(UTC) - timedelta(days=days)
        return f"{prefix}/{day:%Y%m%d}T{time:06}Z-{reason}.db.gz"

    kept = {key(5, 100, "scheduled"), key(5, 300, "manual")}
    expired = {key(5, 200, "scheduled"), key(91, 100, "manual")}
    s3 = client("s3")
    for name in kept | expired:
        for version in (b"1", b"2"):
            s3.put_object(Bucket=bucket, Key=name, Body=version)

    def stored():
        listing = s3.list_object_versions(Bucket=bucket, Prefix=prefix)
        return {each["Key"] for each in listing["Versions"] + listing.get("DeleteMarkers", [])}

    # Makes the next scheduled backup due.
    (control_plane,) = cluster.instances("control-plane-a")
    cluster.on(control_plane, "rm -f /run/kedger/{backed-up,backup-tried,pruned}")
    eventually("the expired backups to go", lambda: not stored() & expired)
    assert kept <= stored()
    assert cluster.backups()[-1]["id"] > first["id"]


def test_a_restore_keeps_what_it_replaces_and_can_be_undone(cluster):
    def revision():
        listing = cluster.kubectl("get", "--raw", "/api/v1/namespaces/default/configmaps")
        return int(json.loads(listing)["metadata"]["resourceVersion"])

    def restore(backup):
        seen = revision()
        cluster.kedger("restore", "cluster", "--backup", backup, "--yes")
        assert eventually("the API", revision) > seen
        return {each["metadata"]["name"] for each in cluster.get("configmaps")["items"]}

    instances = cluster.instances().keys()
    cluster.create(workloads.resource("v1", "ConfigMap", "earlier"))
    backup = cluster.back_up()
    cluster.kubectl("delete", "configmap", "earlier")
    cluster.create(workloads.resource("v1", "ConfigMap", "later"))

    assert restore(backup) & {"earlier", "later"} == {"earlier"}
    (replaced,) = [each["id"] for each in cluster.backups() if each["reason"] == "replaced-a"]
    assert restore(replaced) & {"earlier", "later"} == {"later"}

    cluster.create(workloads.idle("restored"))
    workloads.await_ready(cluster, "restored")
    cluster.kubectl("delete", "deployment", "restored")
    cluster.validate()
    assert cluster.instances().keys() == instances


def test_a_full_etcd_is_named_and_restored_and_one_full_of_history_mends_itself(cluster):
    (control_plane,) = cluster.instances("control-plane-a")

    def fill(key):
        cluster.on(
            control_plane,
            f""". /opt/kedger/lib/common.sh; . /opt/kedger/lib/etcd.sh
            touch $RUN/made-room
            for n in $(seq 200); do head -c 1M /dev/zero | etcd_ctl put {key} || exit 0; done
            exit 1
            """,
        )
        eventually(
            "the alarm", lambda: "NOSPACE" in cluster.kedger("validate", "cluster", status=2)
        )

    def write(name):
        note = workloads.resource("v1", "ConfigMap", name)
        eventually(f"the write of {name}", lambda: cluster.create(note) or True)

    fill("/history")
    under_alarm = cluster.back_up()
    cluster.on(control_plane, "rm /run/kedger/made-room")
    write("mended")

    fill("/live/$n")
    cluster.kedger("restore", "cluster", "--backup", under_alarm, "--yes")
    write("restored-from-full")
    cluster.validate()
