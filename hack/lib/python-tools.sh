# shellcheck shell=bash
# Installs programs from PyPI, without root. tools.sh sources this file.

# use_from_pypi PROGRAM PACKAGE VERSION
use_from_pypi() {
    have "$1" && return
    local prefix=$MACHINEOPS_CACHE/$2-$3
    install_once "$prefix/bin/$1" install_from_pypi "$prefix" "$@"
    export PATH=$prefix/bin:$PATH
}

# Only the one program goes on PATH, and not the environment's python3.
install_from_pypi() {
    local prefix=$1 program=$2 package=$3 version=$4
    echo "Installing $package into $prefix"
    rm -rf "$prefix" && mkdir -p "$prefix/bin" || exit 1
    python3 -m venv "$prefix/venv" || die "$package needs python3 with venv: install python3-venv"
    "$prefix/venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check "$package==$version" ||
        die "pip could not install $package: repair it, or put $program on PATH"
    ln -s "$prefix/venv/bin/$program" "$prefix/bin/"
}
