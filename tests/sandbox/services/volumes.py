"""EBS volumes."""

from datetime import timedelta
from typing import Any

from moto.core.utils import utcnow

from sandbox.account import Region
from sandbox.emulator import handles, moto
from sandbox.model import AwsError, Call, Json
from sandbox.services import catalogue
from sandbox.services.resources import INSTANCE, VOLUME, requested_tags

_MODIFICATIONS_PER_DAY = 4


def _check_performance(kind: str, size: int, iops: int | None, throughput: int | None) -> None:
    if iops and kind not in ("gp3", "io1", "io2"):
        message = f"The parameter iops is not supported for {kind} volumes."
        raise AwsError("InvalidParameterCombination", message)
    if throughput and kind != "gp3":
        message = f"The parameter throughput is not supported for {kind} volumes."
        raise AwsError("InvalidParameterCombination", message)
    iops, throughput = iops or 3000, throughput or 125
    fits = 3000 <= iops <= max(3000, 500 * size) and 125 <= throughput <= iops / 4
    if size < 1 or (kind == "gp3" and not fits):
        message = f"{size} GiB with {iops} IOPS and {throughput} MiB/s is not a valid volume."
        raise AwsError("InvalidParameterValue", message)


def check(settings: Json) -> None:
    kind, size = settings.get("VolumeType", "gp2"), settings["VolumeSize"]
    _check_performance(kind, size, settings.get("Iops"), settings.get("Throughput"))


def create(region: Region, zone: str, settings: Json, tags: dict[str, str]) -> Any:
    """`settings` has the fields of a block device mapping's `Ebs`."""
    check(settings)
    volume = region.ec2.create_volume(
        settings["VolumeSize"],
        zone,
        encrypted=settings.get("Encrypted") or region.ec2.ebs_encryption_by_default,
        kms_key_id=settings.get("KmsKeyId"),
        volume_type=settings.get("VolumeType"),
        iops=settings.get("Iops"),
        throughput=settings.get("Throughput"),
    )
    region.ec2.tags[volume.id] = dict(tags)
    return volume


@VOLUME.finisher
def _finish_volume(region: Region, volume: Any, item: Json) -> None:
    if volume.volume_type == "gp3":
        item.update(Iops=volume.iops or 3000, Throughput=volume.throughput or 125)
    else:
        item.pop("Throughput", None)
    if volume.volume_type == "gp2":
        item["Iops"] = min(max(100, 3 * volume.size), 16000)
    for attachment in item["Attachments"]:
        mapping = volume.attachment.instance.block_device_mapping[attachment["Device"]]
        attachment["DeleteOnTermination"] = mapping.delete_on_termination


@handles("ec2", "CreateVolume")
def create_volume(call: Call) -> Json:
    region, zone = call.region, call.get("AvailabilityZone")
    if zone not in catalogue.zones(region.name):
        raise AwsError("InvalidZone.NotFound", f"The zone '{zone}' does not exist.")
    if "SnapshotId" in call.params or "Size" not in call.params:
        volume_id = moto(call)["VolumeId"]
    else:
        settings = call.params | {"VolumeSize": call["Size"]}
        volume_id = create(region, zone, settings, requested_tags(call, "volume")).id
    region.hold(volume_id, "creating", region.faults.pending_ms)
    return VOLUME.describe(region, volume_id) | {"State": "creating"}


@handles("ec2", "AttachVolume")
def attach_volume(call: Call) -> Json:
    region = call.region
    volume, instance = (
        VOLUME.get(region, call["VolumeId"]),
        INSTANCE.get(region, call["InstanceId"]),
    )
    if volume.attachment:
        raise AwsError("VolumeInUse", f"{volume.id} is already attached to an instance")
    if "State" in region.overlay[volume.id]:
        raise AwsError("IncorrectState", f"{volume.id} is not 'available'.")
    if instance.state not in ("running", "stopped"):
        raise AwsError("IncorrectState", f"Instance '{instance.id}' is not 'running'.")
    if volume.availability_zone != instance.availability_zone:
        message = f"The volume '{volume.id}' is not in the same zone as instance '{instance.id}'"
        raise AwsError("InvalidVolume.ZoneMismatch", message)
    if call["Device"] in instance.block_device_mapping:
        message = f"Attachment point {call['Device']} is already in use"
        raise AwsError("InvalidParameterValue", message)
    result = moto(call)
    region.hooks.volume_attached(region, volume.id, instance.id)
    return result | {"State": "attaching"}


@handles("ec2", "DetachVolume")
def detach_volume(call: Call) -> Json:
    region, volume = call.region, VOLUME.get(call.region, call["VolumeId"])
    if not (attachment := volume.attachment):
        raise AwsError("IncorrectState", f"Volume '{volume.id}' is in the 'available' state.")
    instance_id = call.get("InstanceId", attachment.instance_id)
    if instance_id != attachment.instance_id:
        message = f"The volume {volume.id} is not attached to instance {instance_id}"
        raise AwsError("InvalidAttachment.NotFound", message)
    region.ec2.detach_volume(volume.id, instance_id, attachment.device)
    region.hooks.volume_detached(region, volume.id, instance_id)
    details = {"VolumeId": volume.id, "InstanceId": instance_id, "Device": attachment.device}
    return details | {"State": "detaching"}


@handles("ec2", "ModifyVolume")
def modify_volume(call: Call) -> Json:
    volume = VOLUME.get(call.region, call["VolumeId"])
    size, kind = call.get("Size", volume.size), call.get("VolumeType", volume.volume_type)
    if size < volume.size:
        raise AwsError("InvalidParameterValue", "New size cannot be smaller than existing size")
    kept = volume if kind == volume.volume_type else None
    iops = call.get("Iops", kept and kept.iops)
    throughput = call.get("Throughput", kept and kept.throughput)
    _check_performance(kind, size, iops, throughput)
    unfinished_since = utcnow() - timedelta(milliseconds=call.region.faults.pending_ms)
    if any(m.start_time > unfinished_since for m in volume.modifications):
        message = f"Volume {volume.id} cannot be modified in modification state OPTIMIZING"
        raise AwsError("IncorrectModificationState", message)
    yesterday = utcnow() - timedelta(days=1)
    if sum(m.start_time > yesterday for m in volume.modifications) >= _MODIFICATIONS_PER_DAY:
        message = "You've reached the maximum modification rate per volume limit."
        raise AwsError("VolumeModificationRateExceeded", message)
    result = moto(call)
    volume.iops, volume.throughput = iops, throughput
    return result


@handles("ec2", "DeleteVolume")
def delete_volume(call: Call) -> None:
    region, volume = call.region, VOLUME.get(call.region, call["VolumeId"])
    if volume.attachment:
        message = f"Volume {volume.id} is currently attached to {volume.attachment.instance_id}"
        raise AwsError("VolumeInUse", message)
    region.overlay[volume.id]["State"] = "deleting"
    region.account.after(region.faults.linger_ms, lambda: region.ec2.volumes.pop(volume.id, None))
