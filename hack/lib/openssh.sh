# shellcheck shell=bash
# Finds or installs OpenSSH's server, without starting it. tools.sh sources this file.

use_openssh() {
    local path
    if have sshd; then
        path=$(type -P sshd)
    elif [[ -x /usr/sbin/sshd ]]; then
        path=/usr/sbin/sshd
    elif conda_program >/dev/null; then
        path=$(from_conda openssh sshd) || exit 1
    else
        path=$MACHINEOPS_CACHE/openssh/usr/sbin/sshd
        install_once "$path" in_scratch_folder unpack_openssh "$MACHINEOPS_CACHE/openssh"
    fi
    # Last, so that nothing else in that folder takes another program's place.
    export PATH=$PATH:${path%/*}
    have ssh-keygen || die "the tests need ssh-keygen: install openssh-client"
}

unpack_openssh() {
    apt-get download openssh-server && dpkg-deb --extract openssh-server*.deb "$1" && return
    die "cannot download openssh-server: run apt-get update, or put sshd on PATH"
}
