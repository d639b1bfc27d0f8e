# shellcheck shell=bash
# shellcheck disable=SC2154 # hack/images sets $files.
# installer.iso: a CD whose UEFI boot volume holds a unified kernel image and the slot for a job.

# JOB_PATH and empty_job_slot() of installer/protocol, whose tests compare them with these lines.
JOB_PATH=loader/credentials/machineops-job.cred
JOB_SLOT_MARK='machineops job slot, format 1'
JOB_SLOT_BYTES=16384

# The scan is synchronous so that no disk turns up after the choice. A panic halts, as a reboot could loop.
INSTALLER_COMMAND_LINE='machineops.installer console=tty0 console=ttyS0,115200 quiet scsi_mod.scan=sync panic=0'

# Under drivers/. There is no USB storage, Fibre Channel or iSCSI, so virtual media and SAN volumes are never seen.
INSTALLER_DRIVERS=(
    ata/{ahci,ata_piix}.ko block/virtio_blk.ko nvme/host/nvme.ko pci/controller/vmd.ko message/fusion/mptsas.ko
    scsi/{sd_mod.ko,virtio_scsi.ko,vmw_pvscsi.ko,hpsa.ko,3w-sas.ko}
    scsi/{aacraid,arcmsr,isci,megaraid,mpi3mr,mpt3sas,mvsas,pm8001,smartpqi}
    net/ethernet/{amd,aquantia,broadcom,chelsio,cisco,emulex,huawei,intel,mellanox,netronome,qlogic,realtek,sfc}
    net/{bonding,virtio_net.ko,vmxnet3,phy/{broadcom,marvell,realtek}.ko}
    virtio/virtio_pci.ko char/hw_random/virtio-rng.ko
)

# Only unpacked: the initramfs takes single files from it.
installer_root() {
    debian_root installer --variant=extract \
        --components=main,non-free-firmware --include=firmware-bnx2,firmware-bnx2x,firmware-qlogic \
        --include=linux-image-amd64,busybox,udev,kmod,ca-certificates,systemd-boot-efi,nvme-cli,hdparm,sg3-utils,kexec-tools
}

installer_image() {
    local root target
    need_packages cpio:cpio depmod:kmod objcopy:binutils xorriso:xorriso xz:xz-utils
    root=$(installer_root)
    # Static, because this machine's C library need not be that of the initramfs.
    cargo rustc --release --package machineops-installer --bin machineops-installer -- -C target-feature=+crt-static >&2
    target=$(target_folder .)
    build installer.iso make_iso "$root" "$target/release/machineops-installer"
}

make_iso() {
    local output=$1 tarball=$2 program=$3 slots
    mkdir -p root esp/EFI/BOOT "esp/${JOB_PATH%/*}" cd
    tar --extract --no-same-owner --exclude=./dev --file "$tarball" --directory root
    make_initramfs "$program"
    make_kernel_image esp/EFI/BOOT/BOOTX64.EFI
    printf '%-*s' "$JOB_SLOT_BYTES" "$JOB_SLOT_MARK"$'\n' >"esp/$JOB_PATH"

    mkfs.fat -C -n INSTALLER cd/efi.img $(($(du -sk --apparent-size esp | cut -f1) / 64 * 64 + 512)) >/dev/null
    mcopy -s -i cd/efi.img esp/* ::
    xorriso -report_about WARNING -as mkisofs -V MACHINEOPS -e efi.img -no-emul-boot -o "$output" cd

    slots=$(LC_ALL=C grep -aozP "$JOB_SLOT_MARK\\n {$((JOB_SLOT_BYTES - ${#JOB_SLOT_MARK} - 1))}" "$output" | grep -azc .) || true
    ((slots == 1)) || die "the image holds $slots whole job slots, and the operator needs exactly one"
}

make_initramfs() {
    local program=$1 path
    mkdir -p initramfs/{bin,dev,etc/ssl/certs,proc,run,sys}
    cp -R "$files/initramfs/." initramfs
    cp "$program" initramfs/bin
    cat root/usr/share/ca-certificates/mozilla/*.crt >initramfs/etc/ssl/certs/ca-certificates.crt
    for path in bin/{busybox,udevadm} lib/udev/{ata_id,scsi_id} sbin/{hdparm,kexec} usr/sbin/nvme usr/bin/sg_{opcodes,sanitize}; do
        take_program "$path"
    done
    take lib/udev/rules.d/{60-persistent-storage,80-drivers}.rules lib64/ld-linux-x86-64.so.2
    ln -s udevadm initramfs/bin/systemd-udevd
    take_modules
    # A BMC reads more slowly than any server unpacks. The kernel knows no check but CRC32.
    (cd initramfs && find . | sort | cpio --quiet --create --format=newc --owner=0:0) |
        xz --check=crc32 --x86 --lzma2=preset=6,dict=32MiB >initrd
}

# take PATH...: from the Debian root to the same place in the initramfs.
take() {
    local path link
    for path in "$@"; do
        link=$(readlink "root/$path") || true
        # An absolute link would lead to this machine's own file.
        [[ $link == /* ]] || link=/$path
        install -D "root$link" "initramfs/$path"
    done
}

take_program() {
    local library folder
    [[ ! -e initramfs/$1 ]] || return 0
    take "$1"
    for library in $(objdump --private-headers "initramfs/$1" | awk '$1 == "NEEDED" { print $2 }'); do
        folder=lib/x86_64-linux-gnu
        [[ -e root/$folder/$library ]] || folder=usr/$folder
        take_program "$folder/$library"
    done
}

take_modules() {
    local version modules paths path
    version=$(ls root/lib/modules)
    depmod --basedir root "$version"
    modules=$(cd "root/lib/modules/$version/kernel/drivers" && find "${INSTALLER_DRIVERS[@]}" -name '*.ko' -printf '%f\n')
    # shellcheck disable=SC2086 # One word for each module.
    paths=$(modprobe --dirname "$PWD/root" --config /dev/null --set-version "$version" --show-depends --all efivarfs 8021q ${modules//.ko/} |
        grep -oP '^insmod .*/root/\Klib/modules/\S+' | sort -u)
    # shellcheck disable=SC2086
    take $paths "lib/modules/$version"/modules.{order,builtin,builtin.modinfo}
    depmod --basedir initramfs "$version"
    # Of what these drivers may ask for, the packages hold only what a card cannot work without.
    for path in $(find initramfs/lib/modules -name '*.ko' -exec modinfo --field firmware {} + | sort -u); do
        [[ ! -f root/lib/firmware/$path ]] || take "lib/firmware/$path"
    done
}

# Appends the sections that systemd-stub looks for, each on a page boundary behind the last.
make_kernel_image() {
    local output=$1 stub=root/usr/lib/systemd/boot/efi/linuxx64.efi.stub size start address section options=()
    printf '%s' "$INSTALLER_COMMAND_LINE" >cmdline
    cp root/boot/vmlinuz-* linux
    read -r size start < <(objdump --section-headers "$stub" | awk '$1 ~ /^[0-9]+$/ { last = $3 " " $4 } END { print last }')
    address=$((0x$start + 0x$size))
    for section in cmdline initrd linux; do
        address=$(((address + 4095) / 4096 * 4096))
        options+=(--add-section ".$section=$section" --change-section-vma ".$section=$address")
        address=$((address + $(stat --format=%s "$section")))
    done
    objcopy "${options[@]}" "$stub" "$output"
}
