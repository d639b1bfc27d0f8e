#!/bin/sh
# Adds what a kubelet needs and the image lacks. Running it again changes nothing.
# For each program, the environment has NAME_URL and NAME_PROOF, as fetch takes them. KUBEADM_URL is optional.
set -eu
bin=/usr/local/bin
units=/etc/systemd/system
work=
trap '[ $? = 0 ] || echo "machineops: this host cannot be prepared, and will not join" >&2; rm -rf "$work"' EXIT

have() { command -v "$1" >/dev/null; }

# has_unit NAME TEXT: the unit, or with a NAME that ends in * one of its drop-ins, holds the text.
has_unit() {
  # shellcheck disable=SC2086
  grep -qsR "$2" $units/$1 /usr/local/lib/systemd/system/$1 /usr/lib/systemd/system/$1 /lib/systemd/system/$1
}

# write PATH LINE...
write() {
  mkdir -p "${1%/*}"
  (shift && printf '%s\n' "$@") >"$1"
}

# fetch URL PROOF DESTINATION
fetch() {
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
    *) echo "there are no downloads for $(uname -m)" >&2 && exit 1 ;;
  esac
  set -- "$(printf %s "$1" | sed "s/{arch}/$arch/g")" "$(printf %s "$2" | sed "s/{arch}/$arch/g")" "$3"
  echo "machineops: installing $1"
  mkdir -p "${3%/*}"
  /var/lib/machineops/fetch "$@"
}

# unpack URL PROOF PROGRAM: puts the archive's other programs beside PROGRAM, unless they are there.
# PROGRAM comes last, so an install that was cut off is done again.
unpack() {
  # In the same folder, so that the files get its SELinux label.
  work=${3%/*}/.unpacking
  fetch "$1" "$2" "$work/archive.tar"
  # An image may lack tar too.
  python3 -m tarfile -e "$work/archive.tar" "$work/files"
  main=$(find "$work/files" -type f -name "${3##*/}")
  [ -n "$main" ] || { echo "$1 holds no ${3##*/}" >&2 && exit 1; }
  chown -R "$(id -u):$(id -g)" "$work"
  sync "${main%/*}"/*
  for file in "${main%/*}"/*; do
    [ "$file" = "$main" ] || [ -e "${3%/*}/${file##*/}" ] || mv "$file" "${3%/*}"
  done
  mv "$main" "$3"
  rm -r "$work"
}

# An image that has a runtime also has its own choice of runc and CNI plugins.
if ! have containerd && ! have crio; then
  have runc || fetch "$RUNC_URL" "$RUNC_PROOF" $bin/runc
  [ -e /opt/cni/bin/loopback ] || unpack "$CNI_URL" "$CNI_PROOF" /opt/cni/bin/loopback
  unpack "$CONTAINERD_URL" "$CONTAINERD_PROOF" $bin/containerd
fi
have kubelet || fetch "$KUBELET_URL" "$KUBELET_PROOF" $bin/kubelet
has_unit kubelet.service ExecStart || write $units/kubelet.service \
  '[Unit]' Wants=network-online.target 'After=network-online.target containerd.service' StartLimitIntervalSec=0 \
  '[Service]' ExecStart=kubelet Restart=always RestartSec=5 '[Install]' WantedBy=multi-user.target
if [ -n "${KUBEADM_URL:-}" ]; then
  have kubeadm || fetch "$KUBEADM_URL" "$KUBEADM_PROOF" $bin/kubeadm
  # shellcheck disable=SC2016 # systemd expands it.
  has_unit 'kubelet.service*' kubeadm-flags.env || write $units/kubelet.service.d/10-kubeadm.conf \
    '[Service]' EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env ExecStart= \
    'ExecStart=kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS'
fi

write /etc/modules-load.d/machineops.conf overlay br_netfilter
modprobe -a overlay br_netfilter || echo "machineops: some pod networks need those modules" >&2
# After 99-sysctl.conf, where a hardened image turns forwarding off. protectKernelDefaults needs the last three.
write /etc/sysctl.d/99-zz-machineops.conf net.ipv4.ip_forward=1 vm.overcommit_memory=1 kernel.panic=10 kernel.panic_on_oops=1
sysctl -qp /etc/sysctl.d/99-zz-machineops.conf

if [ -z "${KEEP_SWAP:-}" ] && grep -qs ^/ /proc/swaps; then
  swapoff -a
  sed -Ei 's/^[^#[:space:]]+\s+\S+\s+swap\s/#&/' /etc/fstab
  # For swap that is not in fstab, such as zram.
  systemctl mask swap.target
fi

# Pods cannot reach the local stub of systemd-resolved.
resolver=/run/systemd/resolve/resolv.conf
[ -e $resolver ] || resolver=/etc/resolv.conf
ln -sf $resolver /var/lib/machineops/resolv.conf

if have containerd && ! have crio; then
  start=start
  has_unit containerd.service ExecStart || write $units/containerd.service \
    '[Unit]' After=network.target '[Service]' Type=notify ExecStart=containerd Restart=always RestartSec=5 \
    Delegate=yes KillMode=process TasksMax=infinity OOMScoreAdjust=-999 '[Install]' WantedBy=multi-user.target
  if [ ! -e /etc/containerd/config.toml ]; then
    # containerd 1 and 2 both read this version.
    write /etc/containerd/config.toml 'version = 2' '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]' \
      'runtime_type = "io.containerd.runc.v2"' 'options = { SystemdCgroup = true }'
    start=restart
  fi
  systemctl daemon-reload
  systemctl enable containerd
  systemctl $start containerd
fi
