#!/usr/bin/env python3
# usage: fetch URL PROOF DESTINATION
# PROOF is the SHA-256 digests to accept, or the URL of a checksum file. An empty one checks nothing.
# DESTINATION changes only if the digest holds. An image may lack curl, but cloud-init needs Python.
import hashlib
import http.client
import io
import ipaddress
import os
import shutil
import ssl
import sys
import time
import urllib.parse
import urllib.request as web
from typing import Any, BinaryIO


# Python's own reading of no_proxy knows neither networks nor "*.". This is closer to containerd's.
def is_direct(authority: str) -> bool:
  host = urllib.parse.urlsplit("//" + authority).hostname or ""
  for entry in os.environ.get("no_proxy", "").lower().split(","):
    try:
      if ipaddress.ip_address(host) in ipaddress.ip_network(entry, False):
        return True
    except ValueError:
      if entry in ("*", host, authority.lower()) or entry and host.endswith("." + entry.lstrip("*.")):
        return True
  return False


class StayOnHttps(web.HTTPRedirectHandler):
  def redirect_request(self, *call: Any) -> Any:
    if not call[-1].startswith("https:"):
      sys.exit(f"the checksum file is redirected to {call[-1]}: give a sha256")
    return super().redirect_request(*call)


def download(url: str, output: BinaryIO, *handlers: Any) -> None:
  tls = ssl.create_default_context()
  # Python 3.13 would refuse many a private CA that containerd accepts.
  tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
  opener = web.build_opener(web.HTTPSHandler(context=tls), *handlers)
  # The network or the clock may not be ready yet.
  for pause in 1, 4, 10, 30, 60, 0:
    output.seek(0)
    output.truncate()
    try:
      with opener.open(url, timeout=60) as reply:
        shutil.copyfileobj(reply, output)
        if getattr(reply, "length", 0):
          raise OSError("it was cut short")
      output.seek(0)
      return
    except (OSError, http.client.HTTPException) as error:
      print(f"cannot download {url}: {error}", file=sys.stderr)
      if not pause or getattr(error, "code", 0) in (401, 403, 404, 407):
        sys.exit(1)
    time.sleep(pause)


vars(web)["proxy_bypass"] = is_direct
url, proof, destination = sys.argv[1:]
wanted = proof.split()
if "://" in proof:
  listing = io.BytesIO()
  download(proof, listing, StayOnHttps)
  # A line is a digest alone, or a digest and a file's name.
  lines = [line.split() for line in listing.read().decode("latin-1").splitlines()]
  name = url.split("/")[-1]
  wanted = [line[0] for line in lines if line and len(line[0]) == 64 and line[-1].lstrip("*") in (line[0], name)]
  if not wanted:
    sys.exit(f"{proof} lists no SHA-256 for {name}")
partial = destination + ".partial"
with open(partial, "w+b") as output:
  try:
    download(url, output)
    digest = hashlib.sha256(output.read()).hexdigest()
    if proof and digest not in wanted:
      sys.exit(f"{url} has the SHA-256 {digest}, not {' or '.join(wanted)}")
  except SystemExit:
    os.remove(partial)
    raise
  os.fsync(output)
os.chmod(partial, 0o755)
os.rename(partial, destination)
