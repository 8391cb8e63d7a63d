#!/bin/bash
# One node, started in its folder. node.py writes the files and the variables.
set -euo pipefail

hostname "$NAME"
mount --bind lib /var/lib
mount --bind "$LOGS" /var/log
mkdir /var/lib/shared
mount --bind ../shared /var/lib/shared

# The kubelet reads the machine's size and six host-wide sysctls from these files.
(cd proc && find . -type f -exec mount --bind {} /proc/{} \;)
mount --bind system /sys/devices/system
mount --make-rshared /
ip -batch routes

containerd --config containerd.toml &>/var/log/containerd.log &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip "$ADDRESS" &>/var/log/kubelet.log &
kube-proxy --config kube-proxy.json &>/var/log/kube-proxy.log &
# It exits until the kubelet has reported the node's address.
while [ -n "$KUBE_ROUTER" ]; do
  "$KUBE_ROUTER" --run-firewall --run-router=false --run-service-proxy=false --enable-cni=false \
    --kubeconfig ../kubeconfig --hostname-override "$NAME" --service-cluster-ip-range "$SERVICES" || sleep 2
done &>/var/log/kube-router.log
wait
