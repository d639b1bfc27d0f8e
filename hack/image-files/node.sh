# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # hack/images sets $files, and reads $recipe_files.
# The node image: Debian with containerd and a kubelet, for real servers.

# Without these in the initramfs, a server may not find its root.
NODE_DRIVERS=(
    aacraid ahci hpsa megaraid_sas mpi3mr mpt3sas nvme smartpqi vmd virtio_blk virtio_scsi
    bnx2x bnxt_en e1000e i40e ice igb ixgbe mlx5_core qede tg3
)

# node_image NAME KUBERNETES_VERSION [EXTRA_OVERLAY]
node_image() {
    local name=$1 root kubelet recipe_files=("$files"/{disk,node}.sh)
    kubelet=$(ensure_kubelet "$2")
    shift 2
    need_packages cpio:cpio
    need_disk_tools
    root=$(node_root)
    build "$name" make_node "$root" "$(realpath "$kubelet")" "$files/node" "$@"
}

make_node() {
    local output=$1 tarball=$2 kubelet=$3 driver
    shift 3
    install -D "$kubelet" programs/usr/bin/kubelet
    make_disk 2 "$tarball" programs "$@"
    zstd -dc esp/initrd.img | cpio --quiet --list >initramfs.list
    for driver in "${NODE_DRIVERS[@]}"; do
        grep -q "/$driver\.ko" initramfs.list || die "Debian's initramfs has no $driver: add it in node_root"
    done
    zstd -q -T0 disk.raw -o "$output"
}
