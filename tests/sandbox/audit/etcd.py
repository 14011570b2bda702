"""Which instance runs each etcd member. Ours run nothing, so this is what they would do."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sandbox.account import Region

_ID_TAG = "kedger.io/cluster-id"
_MEMBER_TAG = "k8s.io/etcd/main"
_MEMBER_SETTING = re.compile(r"^MEMBER=(.*)", re.MULTILINE)


@dataclass
class Member:
    holder: str | None
    """The running instance that has its volume, or that would have been the first to take it."""
    is_attached: bool = False


def control_planes(region: Region, alive: set[str]) -> dict[str, dict[str, Member]]:
    """By cluster id and name. `alive` are the instances that nobody has begun to terminate."""
    tags = region.ec2.tags
    running = [
        id_ for id_, it in region.instances.items() if id_ in alive and it.state == "running"
    ]
    clusters: defaultdict[str, dict[str, Member]] = defaultdict(dict)
    for volume in region.ec2.volumes.values():
        marks = tags.get(volume.id, {})
        if _MEMBER_TAG not in marks or _ID_TAG not in marks:
            continue
        name, _, everyone = marks[_MEMBER_TAG].partition("/")
        members = clusters[marks[_ID_TAG]]
        for other in everyone.split(","):
            members.setdefault(other, Member(None))
        if volume.attachment:
            holder = volume.attachment.instance_id
            members[name] = Member(holder if holder in running else None, is_attached=True)
        # While its volume is replaced, a member has two.
        elif not members.get(name, Member(None)).is_attached:
            ours = (id_ for id_ in running if tags[id_].get(_ID_TAG) == marks[_ID_TAG])
            members[name] = Member(next((i for i in ours if _member_of(region, i) == name), None))
    for cluster, members in clusters.items():
        for name in _removed(region, cluster):
            members.pop(name, None)
    return clusters


def _removed(region: Region, cluster: str) -> set[str]:
    """The members that etcd's leader says it has removed, in its answer to the standing order."""

    def lines(name: str) -> list[str]:
        found = (
            getattr(bucket.keys[key], "value", b"")
            for bucket in region.s3.buckets.values()
            for key in list(bucket.keys)
            if key.endswith(f"{cluster}/etcd/roster-{name}")
        )
        return next(found, b"").decode().splitlines()

    answer = lines("answer")
    if not answer or answer[:1] != lines("order")[:1]:
        return set()
    return {line.removeprefix("removed ") for line in answer if line.startswith("removed ")}


def data_at_risk(region: Region, alive: set[str], volume_id: str) -> Iterator[str]:
    """Why this volume may not be deleted. AWS deletes none that is attached."""
    marks = region.ec2.tags.get(volume_id, {})
    if _MEMBER_TAG not in marks or _ID_TAG not in marks:
        return
    members = control_planes(region, alive)[marks[_ID_TAG]]
    name = marks[_MEMBER_TAG].partition("/")[0]
    running = {other for other, member in members.items() if member.holder and member.is_attached}
    if name in members and name not in running:
        yield f"{volume_id} went before member {name} was removed or had another volume"
    if 2 * len(running) <= len(members):
        yield f"{volume_id} went while {len(running)} of {len(members)} members ran on a volume"


def _member_of(region: Region, instance_id: str) -> str | None:
    """As the instance learns it: from the node configuration that it was launched with."""
    tags = region.ec2.tags[instance_id]
    if "k8s.io/role/control-plane" not in tags:
        return None
    digest, known = tags.get("kedger.io/node-config", ""), region.etcd_members
    if digest not in known:
        for bucket in region.s3.buckets.values():
            for key in [key for key in bucket.keys if key.endswith(f"/{digest}")]:
                stored = bucket.keys[key]
                # A delete marker has no content.
                if found := _MEMBER_SETTING.search(getattr(stored, "value", b"").decode()):
                    known[digest] = shlex.split(found[1])[0]
    return known.get(digest)
