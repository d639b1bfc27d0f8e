# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # hack/images sets $files, and reads $recipe_files.
# For the lab: a stand-in for a distribution's cloud image, and a mirror of what user data installs on it.

stock_image() {
    local root recipe_files=("$files"/{disk,stock}.sh)
    need_packages qemu-img:qemu-utils
    need_disk_tools
    root=$(stock_root)
    build stock-lab.qcow2 make_stock "$root" "$files/stock" "$files/lab"
}

make_stock() {
    local output=$1
    shift
    # As in Debian's and Ubuntu's cloud images, the root is partition 1 and lies last.
    make_disk 1 "$@"
    qemu-img convert -c -f raw -O qcow2 disk.raw "$output"
}

mirror_archive() {
    local root kubelet kubeadm recipe_files=("$files/stock.sh")
    kubelet=$(ensure_kubelet "$KUBERNETES_VERSION")
    kubeadm=$(ensure_tool kubeadm)
    root=$(node_root)
    build mirror-lab.tar make_mirror "$root" "$(realpath "$kubelet")" "$(realpath "$kubeadm")"
}

# Debian's programs, under the names and in the layout of their projects' releases.
make_mirror() {
    local output=$1 tarball=$2 kubernetes=mirror/kubernetes/v$KUBERNETES_VERSION/bin/linux/amd64 containerd runc cni
    tar --extract --no-same-owner --file "$tarball" --wildcards \
        './usr/bin/containerd*' ./usr/bin/ctr ./usr/sbin/runc ./usr/lib/cni ./var/lib/dpkg/status
    containerd=$(upstream_version containerd)
    runc=$(upstream_version runc)
    cni=$(upstream_version containernetworking-plugins)
    mkdir -p "$kubernetes" "mirror/containerd/v$containerd" "mirror/runc/v$runc" "mirror/cni/v$cni"
    cp "$3" "$kubernetes/kubelet"
    cp "$4" "$kubernetes/kubeadm"
    cp usr/sbin/runc "mirror/runc/v$runc/runc.amd64"
    tar -C usr -c bin | gzip -1 >"mirror/containerd/v$containerd/containerd-static-$containerd-linux-amd64.tar.gz"
    tar -C usr/lib/cni -c . | gzip -1 >"mirror/cni/v$cni/cni-plugins-linux-amd64-v$cni.tgz"
    tar -C mirror -cf "$output" .
}

upstream_version() {
    dpkg-query --admindir var/lib/dpkg --show --showformat '${Version}' "$1" | grep -oP '^[0-9.]+'
}
