# shellcheck shell=bash
# shellcheck disable=SC2154 # hack/images sets $images.
# The two Debian root file systems. They are the slow part, so each is cached under the hash of its recipe.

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

node_root() {
    local unused=() path
    for path in /usr/share/{doc,info,locale,man} '/lib/modules/*/kernel/'{sound,drivers/{gpu,iio,media,staging,net/wireless}}; do
        unused+=("--dpkgopt=path-exclude=$path/*")
    done
    debian_root node --variant=apt "${unused[@]}" '--dpkgopt=path-include=/usr/share/doc/*/copyright' \
        --include=linux-image-amd64,zstd,systemd-sysv,systemd-boot-efi,systemd-resolved,systemd-timesyncd,udev,dbus \
        --include=cloud-init,cloud-guest-utils,fdisk,e2fsprogs,ca-certificates,containerd,iproute2,iptables
}
