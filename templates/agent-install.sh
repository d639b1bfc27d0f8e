#!/bin/sh
# Installs the agent, and starts it with the settings in $UNBOUNDED_AGENT_CONFIG_FILE.
set -eu

case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) echo "the agent does not run on $(uname -m)" >&2 && exit 1 ;;
esac
release=latest/download
[ -z "${AGENT_VERSION:-}" ] || release=download/$AGENT_VERSION
base=${AGENT_BASE_URL:-https://github.com/Azure/unbounded/releases}
url=${AGENT_URL:-${base%/}/$release/unbounded-agent-linux-$architecture.tar.gz}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
/var/lib/machineops/fetch "$url" "${AGENT_SHA256:-}" "$work/agent.tar.gz"
tar -xzf "$work/agent.tar.gz" -C "$work"
install -D "$work/unbounded-agent" /usr/local/bin/unbounded-agent
/usr/local/bin/unbounded-agent start
