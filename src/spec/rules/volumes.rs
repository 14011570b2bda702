//! What EBS allows of each volume type.

use super::repeats::unique;
use crate::spec::problems::{Problems, quoted};
use crate::spec::{Disk, InstanceGroupSpec};

/// What Ubuntu's images need.
const LEAST_ROOT_SIZE: i32 = 8;

pub(super) fn group(group: &InstanceGroupSpec, problems: &mut Problems) {
    let root = group.root_volume();
    if root.size < LEAST_ROOT_SIZE {
        let message = format!("{} GiB does not hold the image", root.size);
        let hint = format!("use {LEAST_ROOT_SIZE} or more");
        problems.error("spec.rootVolumeSize", message).hint(hint);
    } else {
        let fields = [
            "rootVolumeSize",
            "rootVolumeIops",
            "rootVolumeThroughput",
            "rootVolumeEncryptionKey",
        ];
        disk("spec", fields, &root, problems);
    }
    let devices = group.volumes.iter().map(|volume| &volume.device);
    unique("spec.volumes[].device", devices, problems);
    for (index, volume) in group.volumes.iter().enumerate() {
        let path = format!("spec.volumes[{index}]");
        let fields = ["size", "iops", "throughput", "key"];
        disk(&path, fields, &volume.disk(), problems);
        if !is_extra_device(&volume.device) {
            let message = format!("{} cannot name an extra volume", quoted(&volume.device));
            problems
                .error(format!("{path}.device"), message)
                .hint("use /dev/xvdb to /dev/xvdz, or /dev/sdb to /dev/sdz");
        }
    }
}

fn is_extra_device(device: &str) -> bool {
    let letters = device
        .strip_prefix("/dev/sd")
        .or(device.strip_prefix("/dev/xvd"));
    let letters = letters.unwrap_or_default().as_bytes();
    matches!(letters, [b'b'..=b'z'] | [b'a'..=b'z', b'a'..=b'z'])
}

/// `fields` are the names under `parent` of the size, IOPS, throughput and key.
pub(super) fn disk(parent: &str, fields: [&str; 4], disk: &Disk, problems: &mut Problems) {
    let [size_field, iops_field, throughput_field, key_field] = fields;
    let mut refuse = problems.errors_in(parent);
    let Disk { size, kind, .. } = disk;
    // The least and most GiB, then the least and most IOPS and the most for each GiB.
    let (sizes, speeds) = match kind.as_str() {
        "gp3" => (1..=65_536, Some((3000, 80_000, 500))),
        "io1" => (4..=16_384, Some((100, 64_000, 50))),
        "io2" => (4..=65_536, Some((100, 256_000, 1000))),
        "st1" | "sc1" => (125..=16_384, None),
        "standard" => (1..=1024, None),
        _ => (1..=16_384, None),
    };
    if !sizes.contains(size) {
        let hint = format!("use {} to {}", sizes.start(), sizes.end());
        let message = format!("a {kind} volume cannot have {size} GiB");
        return refuse(size_field, &message, &hint);
    }
    match (disk.iops, speeds) {
        (Some(_), None) => {
            let message = format!("a {kind} volume has no IOPS to set");
            refuse(iops_field, &message, "remove it, or use gp3, io1 or io2");
        }
        (Some(iops), Some((least, most, per_gib))) => {
            let most = (size * per_gib).clamp(least, most);
            if !(least..=most).contains(&iops) {
                let message = format!("a {kind} volume of {size} GiB cannot have {iops} IOPS");
                refuse(iops_field, &message, &format!("use {least} to {most}"));
            }
        }
        (None, _) => {}
    }
    if let Some(throughput) = disk.throughput {
        let most = (disk.iops.unwrap_or_default() / 4).clamp(750, 2000);
        if kind != "gp3" {
            let message = format!("a {kind} volume has no throughput to set");
            refuse(throughput_field, &message, "remove it, or use gp3");
        } else if !(125..=most).contains(&throughput) {
            let hint = format!("use 125 to {most}; each MiB/s needs 4 IOPS, up to 2000");
            let message = format!("the volume cannot have {throughput} MiB/s");
            refuse(throughput_field, &message, &hint);
        }
    }
    if disk.key.is_some() && !disk.encrypted {
        let message = "the volume has a key, but encryption is turned off";
        refuse(key_field, message, "turn it on, or remove the key");
    }
}
