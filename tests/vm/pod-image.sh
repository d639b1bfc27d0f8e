#!/bin/sh
# Runs in the guest, which reaches no registry: makes its own sleep the image of sandboxes and pods,
# and gives pods a network of the CNI reference plugins.
set -eu
cd "$(mktemp -d)"
tar -chf layer.tar -C / bin/sleep lib/x86_64-linux-gnu/libc.so.6 lib64/ld-linux-x86-64.so.2
cat >config.json <<CONFIG
{"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/bin/sleep", "infinity"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c-64)"]}}
CONFIG
sandbox=$(containerd config dump | grep -oP 'sandbox_image = \K.*')
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [$sandbox, \"lab.invalid/sleep:1\"]}]" >manifest.json
tar -c manifest.json config.json layer.tar | ctr --namespace k8s.io images import -
cat >/etc/cni/net.d/10-bridge.conf <<CONFIG
{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.7.0/24"}}
CONFIG
