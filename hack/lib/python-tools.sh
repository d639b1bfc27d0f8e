# shellcheck shell=bash
# Installs programs from PyPI, without root. tools.sh sources this file.

# use_from_pypi PROGRAM PACKAGE VERSION [REQUIREMENT...]
use_from_pypi() {
    have "$1" || use_own_from_pypi "$@"
}

use_own_from_pypi() {
    local prefix=$MACHINEOPS_CACHE/$2-$3
    install_once "$prefix/bin/$1" install_from_pypi "$prefix" "$@"
    export PATH=$prefix/bin:$PATH
}

# Only the one program goes on PATH, and not the environment's python3.
install_from_pypi() {
    local prefix=$1 program=$2 package=$3 version=$4
    make_venv "$prefix" "$package==$version" "${@:5}"
    ln -s "$prefix/venv/bin/$program" "$prefix/bin/"
}

make_venv() {
    local prefix=$1
    shift
    echo "Installing $* into $prefix"
    rm -rf "$prefix" && mkdir -p "$prefix/bin" || exit 1
    python3 -m venv "$prefix/venv" || die "$1 needs python3 with venv: install python3-venv"
    "$prefix/venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check "$@" ||
        die "pip could not install $*: repair it"
}

# Exports a folder with `venv`, which can run the Python example, and `generated`, with the protocol's modules and types.
use_python_plugin() {
    local providers=${BASH_SOURCE[0]%/*}/../../providers inputs
    inputs=$(cat "$providers/examples/python/requirements.txt" "$providers/sdk/proto/provider.proto" | sha256sum)
    export MACHINEOPS_LAB_PYTHON_PLUGIN=$MACHINEOPS_CACHE/python-plugin-${inputs:0:12}
    install_once "$MACHINEOPS_LAB_PYTHON_PLUGIN/.complete" install_python_plugin "$MACHINEOPS_LAB_PYTHON_PLUGIN" "$providers"
}

install_python_plugin() {
    local prefix=$1 providers=$2
    make_venv "$prefix" "--requirement=$providers/examples/python/requirements.txt" \
        mypy-protobuf==5.1.0 types-grpcio==1.85.0.20261028
    mkdir "$prefix/generated" || exit 1
    PATH=$prefix/venv/bin:$PATH python -m grpc_tools.protoc "--proto_path=$providers/sdk/proto" \
        --{python,grpc_python,mypy,mypy_grpc}_out="$prefix/generated" provider.proto || die "cannot compile provider.proto"
    touch "$prefix/.complete"
}
