#!/bin/sh
# usage: enter.sh ROOT SSHD
# Runs in new user, mount and PID namespaces. sshd then sees ROOT and this machine's programs, which it cannot change.
# It has no capability, and no real /proc or /sys.
set -eu
root=$1 sshd=$2

lend() {
    [ -e "$1" ] || return 0
    mkdir -p "$root$(dirname "$1")"
    if [ -L "$1" ]; then
        ln -sfn "$(readlink "$1")" "$root$1"
        return
    fi
    if [ -d "$1" ]; then mkdir -p "$root$1"; else touch "$root$1"; fi
    mount --rbind "$1" "$root$1"
    [ -c "$1" ] || mount -o remount,bind,ro "$root$1"
}

for path in /usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache /dev/null /dev/urandom /dev/zero; do
    lend "$path"
done
case $sshd in /usr/*) ;; *) lend "${sshd%/*/*}" ;; esac
mount --bind "$root/local" "$root/usr/local"
[ ! -e "$root/run/full" ] || mount -t tmpfs -o size=4k full "$root/var/lib"
# The loader would ask /proc where conda's sshd lies, to find its libraries.
exec chroot "$root" /usr/bin/setpriv --ambient-caps=-all --inh-caps=-all --no-new-privs \
    /usr/bin/env LD_ORIGIN_PATH="${sshd%/*}" "$sshd" -D -e -f /etc/ssh/sshd_config
