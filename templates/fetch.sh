#!/bin/sh
# usage: fetch URL SHA256 DESTINATION
# DESTINATION changes only if the digest holds. An empty SHA256 checks nothing.
set -eu

partial=$3.partial
trap 'rm -f "$partial"' EXIT
# An image may lack curl, but cloud-init needs Python.
download='import shutil, sys, urllib.request as web; shutil.copyfileobj(web.urlopen(sys.argv[1], timeout=60), sys.stdout.buffer)'
tries=1
until python3 -c "$download" "$1" >"$partial"; do
    [ "$tries" -lt 5 ] || exit 1
    sleep $((tries * tries))
    tries=$((tries + 1))
done
digest=$(sha256sum <"$partial" | cut -d ' ' -f 1)
if [ -n "$2" ] && [ "$digest" != "$2" ]; then
    echo "$1 has the SHA-256 $digest, not $2" >&2
    exit 1
fi
chmod 0755 "$partial"
mv "$partial" "$3"
