# shellcheck shell=bash
# Finds or installs the programs that the lab runs. Source this file.
#
# Callers capture these functions' output, and `set -e` does not reach into a command substitution,
# so each step here checks its own result.

MACHINEOPS_CACHE=${MACHINEOPS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/machineops}
[[ $MACHINEOPS_CACHE == /* ]] || MACHINEOPS_CACHE=$PWD/$MACHINEOPS_CACHE
export MACHINEOPS_CACHE

KUBERNETES_VERSION=1.34.3
ETCD_VERSION=3.6.5
HELM_VERSION=4.2.0

# shellcheck source=hack/lib/cloud-init.sh
source "${BASH_SOURCE[0]%/*}/cloud-init.sh"
# shellcheck source=hack/lib/openssh.sh
source "${BASH_SOURCE[0]%/*}/openssh.sh"
# shellcheck source=hack/lib/python-tools.sh
source "${BASH_SOURCE[0]%/*}/python-tools.sh"

die() {
    echo "error: $*" >&2
    exit 1
}

have() {
    type -P "$1" >/dev/null
}

# Prints the path of etcd, kube-apiserver, kube-controller-manager, kubectl, kubeadm, kubelet or helm.
ensure_tool() {
    local name=$1 package
    case $name in
        etcd) package=etcd ;;
        kube-apiserver | kube-controller-manager | kubeadm) package=kubernetes-server=$KUBERNETES_VERSION ;;
        kubectl) package=kubernetes-client=$KUBERNETES_VERSION ;;
        kubelet) package=kubernetes-node=$KUBERNETES_VERSION ;;
        helm) package=kubernetes-helm=$HELM_VERSION ;;
        *) die "there is no recipe for $name" ;;
    esac
    if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/$name ]]; then
        echo "$KUBEBUILDER_ASSETS/$name"
    elif have "$name"; then
        type -P "$name"
    elif conda_program >/dev/null; then
        from_conda "$package" "$name"
    else
        from_release "$name"
    fi
}

# Prints the path of a kubelet of exactly VERSION. conda-forge has few releases, so the project's own come after it.
ensure_kubelet() {
    local KUBERNETES_VERSION=$1 path
    for path in "${KUBEBUILDER_ASSETS:-/nonexistent}/kubelet" "$(type -P kubelet)"; do
        is_kubelet "$path" "$1" && echo "$path" && return
    done
    path=$(conda_program >/dev/null && from_conda "kubernetes-node=$1" kubelet 2>/dev/null) || path=$(from_release kubelet) ||
        die "there is no kubelet $1 to be had: see https://kubernetes.io/releases for the versions that exist"
    is_kubelet "$path" "$1" || die "$path is not the kubelet $1: delete it, and check the mirror"
    echo "$path"
}

is_kubelet() {
    [[ -x $1 && $("$1" --version) == "Kubernetes v$2" ]]
}

# Puts the control plane, kubectl, helm and any other tools that are named on PATH.
use_lab_tools() {
    local name path
    for name in etcd kube-apiserver kube-controller-manager kubectl helm "$@"; do
        path=$(ensure_tool "$name") || exit 1
        [[ $(type -P "$name") == "$path" ]] || export PATH=${path%/*}:$PATH
    done
}

# target_folder ROOT: where cargo builds that workspace.
target_folder() {
    cargo metadata --manifest-path "$1/Cargo.toml" --no-deps --format-version 1 |
        sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}

# Puts all that the tests run on PATH.
use_test_tools() {
    use_lab_tools kubeadm
    use_cloud_init
    use_openssh
    use_from_pypi sushy-emulator sushy-tools 2.2.0
    # Never the one on PATH: what it simulates changes from version to version.
    use_own_from_pypi moto_server moto 5.2.7 flask flask-cors
    use_python_plugin
}

# Installs those of these Debian packages that are missing. Only the images and the VM need this, and root for it.
install_packages() {
    local apt=(apt-get)
    have apt-get || die "this needs Debian or Ubuntu, with the packages $*"
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]] && return
    ((EUID == 0)) || apt=(sudo apt-get)
    echo "Installing $*" >&2
    { "${apt[@]}" update && "${apt[@]}" install --yes --no-install-recommends "$@"; } >&2 ||
        die "cannot install $*: install them as root, and run this again"
}

# Sets up QEMU, builds the two images unless they are current, and exports their paths.
use_vm() {
    local images=${BASH_SOURCE[0]%/*}/../images
    # Not with qemu-utils: apt must be free to remove a backported one.
    install_packages qemu-system-x86 qemu-block-extra ovmf socat
    "$images" installer && "$images" node --lab || exit 1
    export MACHINEOPS_LAB_INSTALLER=$MACHINEOPS_CACHE/images/installer.iso
    export MACHINEOPS_LAB_NODE_IMAGE=$MACHINEOPS_CACHE/images/node-lab.raw.zst
}

# The same, with what only the tests need.
use_vm_tools() {
    local images=${BASH_SOURCE[0]%/*}/../images
    use_vm
    "$images" stock --lab && "$images" mirror --lab || exit 1
    export MACHINEOPS_LAB_STOCK_IMAGE=$MACHINEOPS_CACHE/images/stock-lab.qcow2
    export MACHINEOPS_LAB_MIRROR=$MACHINEOPS_CACHE/images/mirror-lab.tar
}

# Runs COMMAND... unless MARKER exists, and never twice at once.
install_once() {
    local marker=$1
    shift
    [[ -e $marker ]] && return
    mkdir -p "$MACHINEOPS_CACHE" || die "cannot create $MACHINEOPS_CACHE: set MACHINEOPS_CACHE"
    (
        flock 9 || exit 1
        [[ -e $marker ]] || "$@" >&2
    ) 9>"$MACHINEOPS_CACHE/install.lock" || exit 1
}

conda_program() {
    type -P micromamba || type -P mamba || type -P conda
}

# Prints the path of the program NAME of a conda-forge PACKAGE, which may end in =VERSION.
from_conda() {
    local package=$1 name=$2 prefix=$MACHINEOPS_CACHE/conda/${1/=/-}
    install_once "$prefix/.complete" conda_create "$prefix" "$package"
    [[ -x $prefix/bin/$name ]] || die "conda-forge's $package has no $name: put one on PATH"
    echo "$prefix/bin/$name"
}

conda_create() {
    local prefix=$1 package=$2 program
    program=$(conda_program)
    echo "Installing $package from conda-forge into $prefix"
    rm -rf "$prefix"
    CONDA_PKGS_DIRS=$MACHINEOPS_CACHE/conda/packages \
        "$program" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" ||
        die "$program could not install $package: repair it, or put the program on PATH"
    touch "$prefix/.complete"
}

# Prints the path of NAME, taken from its project's own release.
from_release() {
    local name=$1 path
    if [[ $name == etcd ]]; then
        path=$MACHINEOPS_CACHE/releases/etcd-$ETCD_VERSION/etcd
        install_once "$path" in_scratch_folder download_etcd "$path"
    elif [[ $name == helm ]]; then
        path=$MACHINEOPS_CACHE/releases/helm-$HELM_VERSION/helm
        install_once "$path" in_scratch_folder download_helm "$path"
    else
        path=$MACHINEOPS_CACHE/releases/kubernetes-$KUBERNETES_VERSION/$name
        install_once "$path" in_scratch_folder download_kubernetes "$path"
    fi
    echo "$path"
}

# The folder is in the cache, so that the final `mv` is atomic and half a download is never used.
in_scratch_folder() (
    scratch=$(mktemp -d "$MACHINEOPS_CACHE/download.XXXXXX") || exit 1
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" && "$@"
)

download_kubernetes() {
    local path=$1 name=${1##*/} arch url
    arch=$(release_arch) || exit 1
    url=${MACHINEOPS_KUBERNETES_MIRROR:-https://dl.k8s.io/release}/v$KUBERNETES_VERSION/bin/linux/$arch/$name
    fetch "$url.sha256" checksum
    fetch "$url" "$name"
    verify "$name" "$(awk '{ print $1 }' checksum)" "$url"
    chmod +x "$name" && mkdir -p "${path%/*}" && mv "$name" "$path"
}

download_etcd() {
    local path=$1 arch release base
    arch=$(release_arch) || exit 1
    release=etcd-v$ETCD_VERSION-linux-$arch
    base=${MACHINEOPS_ETCD_MIRROR:-https://github.com/etcd-io/etcd/releases/download}/v$ETCD_VERSION
    fetch "$base/SHA256SUMS" checksums
    fetch "$base/$release.tar.gz" etcd.tar.gz
    verify etcd.tar.gz "$(awk -v file="$release.tar.gz" '$2 == file { print $1 }' checksums)" "$base/$release.tar.gz"
    tar --no-same-owner -xzf etcd.tar.gz "$release/etcd" && mkdir -p "${path%/*}" && mv "$release/etcd" "$path"
}

download_helm() {
    local path=$1 arch url
    arch=$(release_arch) || exit 1
    url=${MACHINEOPS_HELM_MIRROR:-https://get.helm.sh}/helm-v$HELM_VERSION-linux-$arch.tar.gz
    fetch "$url.sha256sum" checksum
    fetch "$url" helm.tar.gz
    verify helm.tar.gz "$(awk '{ print $1 }' checksum)" "$url"
    tar --no-same-owner -xzf helm.tar.gz "linux-$arch/helm" && mkdir -p "${path%/*}" && mv "linux-$arch/helm" "$path"
}

release_arch() {
    case $(uname -sm) in
        "Linux x86_64") echo amd64 ;;
        "Linux aarch64") echo arm64 ;;
        *) die "the lab runs on Linux x86_64 and aarch64, not on $(uname -sm)" ;;
    esac
}

fetch() {
    have curl || die "curl is needed to download $1: install it"
    echo "Downloading $1"
    curl --fail --silent --show-error --location --retry 3 --output "$2" "$1" ||
        die "cannot download $1: put the program on PATH, or set a mirror (docs/lab.md)"
}

verify() {
    local file=$1 expected=$2 url=$3 actual
    actual=$(sha256sum "$file") || exit 1
    [[ ${actual%% *} == "$expected" ]] ||
        die "$url has the checksum ${actual%% *}, but its release lists ${expected:-none}: try again, or use another mirror"
}
