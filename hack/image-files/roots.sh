# shellcheck shell=bash
# shellcheck disable=SC2154 # hack/images sets $images.
# The Debian root file systems. They are the slow part, so each is cached under the hash of its recipe.

# debian_root NAME MMDEBSTRAP_OPTION...: prints the path of a tar file.
debian_root() {
    local name=$1 key tarball
    shift
    key=$(printf '%s\n' "$@" | sha256sum | cut -c1-16)
    tarball=$images/roots/$name-$key.tar
    if [[ ! -f $tarball ]]; then
        mkdir -p "$images/roots"
        rm -f "$images/roots/$name"-*
        mmdebstrap --architectures=amd64 --format=tar "$@" bookworm "$tarball.partial" >&2
        mv "$tarball.partial" "$tarball"
    fi
    echo "$tarball"
}

# system_root NAME MMDEBSTRAP_OPTION...: a system that boots and runs cloud-init.
system_root() {
    local name=$1 unused=() path
    shift
    for path in /usr/share/{doc,info,locale,man} '/lib/modules/*/kernel/'{sound,drivers/{gpu,iio,media,staging,net/wireless}}; do
        unused+=("--dpkgopt=path-exclude=$path/*")
    done
    debian_root "$name" --variant=apt "${unused[@]}" '--dpkgopt=path-include=/usr/share/doc/*/copyright' \
        --include=zstd,systemd-sysv,systemd-boot-efi,systemd-resolved,systemd-timesyncd,udev,dbus \
        --include=cloud-init,cloud-guest-utils,netplan.io,fdisk,e2fsprogs,ca-certificates,iproute2 "$@"
}

node_root() {
    # Most of what these packages hold is for graphics and wireless cards.
    local firmware=('--dpkgopt=path-exclude=/lib/firmware/*') path
    for path in {bnx2,cxgb4,intel/ice,qed,ql2,rtl_nic,tigon}'*' intel; do
        firmware+=("--dpkgopt=path-include=/lib/firmware/$path")
    done
    # shellcheck disable=SC2016 # mmdebstrap's shell expands it.
    system_root node --components=main,non-free-firmware "${firmware[@]}" \
        --include=linux-image-amd64,firmware-bnx2,firmware-bnx2x,firmware-misc-nonfree,firmware-qlogic,firmware-realtek \
        --include=containerd,containernetworking-plugins,iptables,openssh-server,sudo,kexec-tools \
        --customize-hook='chroot "$1" systemctl disable ssh.service'
}

stock_root() {
    system_root stock --include=linux-image-cloud-amd64,openssh-server,sudo
}
