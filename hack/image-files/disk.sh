# shellcheck shell=bash
# A bootable disk: a GPT with an EFI system partition and then the root, made without mounting anything.

need_disk_tools() {
    need_packages fakeroot:fakeroot mkfs.ext4:e2fsprogs sfdisk:fdisk
}

# make_disk ROOT_PARTITION_NUMBER TARBALL OVERLAY...: leaves disk.raw.
make_disk() {
    local root_number=$1 esp_number=$(($1 == 1 ? 15 : 1)) root_uuid esp_mib root_mib
    shift
    root_uuid=$(</proc/sys/kernel/random/uuid)
    # One fakeroot session, so that owners and modes get from the tar file into the file system.
    fakeroot bash -euo pipefail -c "$(declare -f make_root make_boot_files)"'; make_root "$@"' make_root "$root_uuid" "$@"

    # FAT32, which all firmware reads on a fixed disk, needs 33 MiB.
    esp_mib=$(($(size_mib esp) + 4))
    ((esp_mib >= 34)) || esp_mib=34
    mkfs.fat -C -F 32 -s 1 -n ESP esp.img $((esp_mib * 1024)) >/dev/null
    mcopy -s -i esp.img esp/* ::

    root_mib=$(size_mib root.img)
    truncate --size $((1 + esp_mib + root_mib + 1))M disk.raw
    sfdisk --quiet disk.raw <<TABLE
label: gpt
disk.raw$esp_number: start=1MiB, size=${esp_mib}MiB, type=uefi, name=esp
disk.raw$root_number: start=$((1 + esp_mib))MiB, size=${root_mib}MiB, type=linux, name=root
TABLE
    dd if=esp.img of=disk.raw bs=1M seek=1 conv=notrunc,sparse status=none
    dd if=root.img of=disk.raw bs=1M seek=$((1 + esp_mib)) conv=notrunc,sparse status=none
}

# make_root UUID TARBALL OVERLAY...: leaves root.img and the folder esp.
make_root() {
    local uuid=$1 tarball=$2 overlay unit
    shift 2
    mkdir root
    tar --extract --numeric-owner --exclude='./dev/*' --file "$tarball" --directory root
    for overlay in "$@"; do
        cp -R "$overlay/." root
    done
    # Where containerd looks, and where a pod network adds its own.
    if [[ -d root/usr/lib/cni ]]; then
        mkdir -p root/opt/cni
        mv root/usr/lib/cni root/opt/cni/bin
        ln -s /opt/cni/bin root/usr/lib/cni
    fi
    echo "UUID=$uuid / ext4 defaults 0 1" >root/etc/fstab
    # Debian's installer writes this and no package does. containerd starts no pod without it.
    printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >root/etc/hosts

    # Each host makes its own identity, and none is inherited from the machine that built the image.
    : >root/etc/machine-id
    rm -f root/etc/hostname root/var/lib/dbus/machine-id root/etc/ssh/ssh_host_*
    # The real name servers and not the local stub, which pods cannot reach. Either resolvConf of kubeadm then works.
    ln -sf ../run/systemd/resolve/resolv.conf root/etc/resolv.conf
    mkdir -p root/etc/systemd/system/network-online.target.wants
    ln -sf /lib/systemd/system/systemd-networkd.service root/etc/systemd/system/multi-user.target.wants/
    ln -sf /lib/systemd/system/systemd-networkd-wait-online.service root/etc/systemd/system/network-online.target.wants/
    # A node is updated by replacing it.
    for unit in apt-daily{,-upgrade}.timer; do
        ln -sf /dev/null "root/etc/systemd/system/$unit"
    done

    make_boot_files "$uuid"
    # Just enough room to boot: cloud-init then grows it to the disk. The journal does not grow with it.
    mkfs.ext4 -q -T default -J size=32 -L root -U "$uuid" -d root root.img "$(($(du -sm root | cut -f1) * 105 / 100 + 80))M"
}

make_boot_files() {
    local uuid=$1
    mkdir -p esp/EFI/BOOT esp/loader/entries
    cp root/usr/lib/systemd/boot/efi/systemd-bootx64.efi esp/EFI/BOOT/BOOTX64.EFI
    mv root/boot/vmlinuz-* esp/vmlinuz
    mv root/boot/initrd.img-* esp/initrd.img
    rm -f root/{vmlinuz,initrd.img}{,.old}
    cat >esp/loader/entries/node.conf <<ENTRY
linux /vmlinuz
initrd /initrd.img
options root=UUID=$uuid $(<root/etc/kernel/cmdline)
ENTRY
}

size_mib() {
    du -sm --apparent-size "$1" | cut -f1
}
