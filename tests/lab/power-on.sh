#!/bin/bash
# Becomes an instance's systemd. Runs as PID 1 of fresh namespaces.
# Usage: power-on.sh INSTANCE_DIRECTORY DISK_DIRECTORY IMAGE_LAYERS SYSCTL_DIRECTORY CONSOLE
set -euo pipefail
instance=$1 disk=$2 layers=$3 sysctls=$4 console=$5

cd "$instance"
mkdir -p root work
mount -t overlay -o "lowerdir=$layers,upperdir=disk,workdir=work" overlay root
cd root

# An overlay cannot hold another overlay's upper layer.
mkdir -p "$disk" ../kubelet var/lib/{containerd,kubelet}
mount --bind "$disk" var/lib/containerd
mount --bind ../kubelet var/lib/kubelet

mount --bind ../dev dev
mount --bind "$console" dev/console
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts

mount -t proc proc proc
cp -rT "$sysctls" ../sysctls
cat proc/sys/kernel/random/uuid >../sysctls/kernel/random/boot_id
for live in net kernel/random/uuid; do
  mount --bind "proc/sys/$live" "../sysctls/$live"
done
mount --rbind ../sysctls proc/sys

mount -t sysfs -o ro sysfs sys
legacy=()
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  mount -t cgroup2 cgroup2 sys/fs/cgroup
else
  legacy=(SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.unified_cgroup_hierarchy=0)
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    name=${controllers#name=}
    hierarchy=sys/fs/cgroup/${name:-unified}
    [[ -d /$hierarchy ]] || continue
    mkdir "$hierarchy"
    case $controllers in
      '') mount -t cgroup2 cgroup2 "$hierarchy" ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "$hierarchy" ;;
      *) mount -t cgroup -o "$controllers" cgroup "$hierarchy" ;;
    esac
  done </proc/self/cgroup
fi

pivot_root . mnt
hash -r
umount --lazy mnt
mount --make-rshared /
exec env -i container=lab /usr/bin/setpriv --bounding-set -sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog,-mac_admin \
  /usr/lib/systemd/systemd "${legacy[@]}" </dev/null >/dev/console 2>&1
