# shellcheck shell=bash
# Installs sushy-tools, OpenStack's Redfish emulator, without root. tools.sh sources this file.

SUSHY_TOOLS_VERSION=2.2.0

use_sushy_tools() {
    have sushy-emulator && return
    local prefix=$MACHINEOPS_CACHE/sushy-tools-$SUSHY_TOOLS_VERSION
    install_once "$prefix/bin/sushy-emulator" install_sushy_tools "$prefix"
    export PATH=$prefix/bin:$PATH
}

# Only the one program goes on PATH, and not the environment's python3.
install_sushy_tools() {
    local prefix=$1
    echo "Installing sushy-tools into $prefix"
    rm -rf "$prefix" && mkdir -p "$prefix/bin" || exit 1
    python3 -m venv "$prefix/venv" || die "sushy-tools needs python3 with venv: install python3-venv"
    "$prefix/venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check "sushy-tools==$SUSHY_TOOLS_VERSION" ||
        die "pip could not install sushy-tools: repair it, or put sushy-emulator on PATH"
    ln -s "$prefix/venv/bin/sushy-emulator" "$prefix/bin/"
}
