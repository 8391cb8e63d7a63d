#!/bin/bash
# The first process of new namespaces. It hides or locks whatever is host-wide, runs its arguments, and reaps orphans.
set -euo pipefail

mount --no-mtab -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
mount -o remount,bind,ro /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  [ -n "$controllers" ] || continue
  folder=/sys/fs/cgroup/${controllers#name=}
  mkdir "$folder"
  mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$folder"
done </proc/self/cgroup

# Only the network's settings belong to a namespace, so only they stay writable.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
mount --bind /dev/null /dev/kmsg

echo "127.0.0.1 localhost" >/run/hosts
echo "nameserver 127.0.0.1" >/run/resolv.conf
for file in hosts resolv.conf; do mount --bind /run/$file /etc/$file; done
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward

"$@"
exit
