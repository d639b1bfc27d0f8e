# shellcheck shell=bash
# Installs the real cloud-init without root, for its `schema` command. tools.sh sources this file.
# It is on neither PyPI nor conda-forge, so it comes from the distribution's package or its own release.

CLOUD_INIT_VERSION=26.2
CLOUD_INIT_SHA256=16274a4102426871cad84ad07db41f82aa8f4d43d95e5947a62e199c2df775c6

use_cloud_init() {
    have cloud-init && return
    local prefix=$MACHINEOPS_CACHE/cloud-init
    install_once "$prefix/bin/cloud-init" in_scratch_folder install_cloud_init "$prefix"
    export PATH=$prefix/bin:$PATH
}

install_cloud_init() {
    local prefix=$1
    echo "Installing cloud-init into $prefix"
    rm -rf "$prefix" && mkdir -p "$prefix/bin" "$prefix/lib" || exit 1
    if have apt-get && cloud_init_from_apt; then
        mv package/usr/lib/python3/dist-packages/cloudinit "$prefix/lib/" || exit 1
    else
        cloud_init_from_release
        mv "cloud-init-$CLOUD_INIT_VERSION/cloudinit" "$prefix/lib/" || exit 1
    fi
    python3 -m venv "$prefix/venv" || die "cloud-init needs python3 with venv: install python3-venv, or cloud-init"
    "$prefix/venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check \
        configobj jinja2 jsonpatch jsonschema oauthlib pyserial pyyaml requests ||
        die "pip could not install cloud-init's dependencies: repair it, or put cloud-init on PATH"
    printf '#!/usr/bin/env bash\nPYTHONPATH=%q exec %q -m cloudinit.cmd.main "$@"\n' \
        "$prefix/lib" "$prefix/venv/bin/python" >cloud-init
    chmod +x cloud-init

    # Without jsonschema, cloud-init calls everything valid.
    printf '#cloud-config\nhostname: a\n' >good.yaml
    printf '#cloud-config\nhostname: [a]\n' >bad.yaml
    ./cloud-init schema --config-file good.yaml >/dev/null || die "cloud-init does not run: put one on PATH"
    ! ./cloud-init schema --config-file bad.yaml &>/dev/null || die "cloud-init checks nothing: put one on PATH"
    mv cloud-init "$prefix/bin/"
}

# Newer releases keep the program in cloud-init-base.
cloud_init_from_apt() {
    { apt-get download cloud-init-base || apt-get download cloud-init; } &>/dev/null &&
        dpkg-deb --extract cloud-init*.deb package
}

cloud_init_from_release() {
    local url=${MACHINEOPS_CLOUD_INIT_MIRROR:-https://github.com/canonical/cloud-init/archive/refs/tags}
    url=$url/$CLOUD_INIT_VERSION.tar.gz
    fetch "$url" release.tar.gz
    verify release.tar.gz "$CLOUD_INIT_SHA256" "$url"
    tar --no-same-owner -xzf release.tar.gz || exit 1
}
