#!/usr/bin/env python3
# usage: fetch URL PROOF DESTINATION
# PROOF is the SHA-256 digests to accept, or the URL of a checksum file. An empty one checks nothing.
# DESTINATION changes only if the digest holds. An image may lack curl, but cloud-init needs Python.
import hashlib, http.client, io, ipaddress, os, shutil, ssl, sys, time
import urllib.parse, urllib.request as web


# Python's own reading of no_proxy knows neither networks nor "*.". This is closer to containerd's.
def is_direct(authority):
  host = urllib.parse.urlsplit("//" + authority).hostname
  for entry in os.environ.get("no_proxy", "").lower().split(","):
    try:
      if ipaddress.ip_address(host) in ipaddress.ip_network(entry, False):
        return True
    except ValueError:
      if entry in ("*", host, authority.lower()) or entry and host.endswith("." + entry.lstrip("*.")):
        return True


class StayOnHttps(web.HTTPRedirectHandler):
  def redirect_request(self, *call):
    if not call[-1].startswith("https:"):
      sys.exit("the checksum file is redirected to %s: give a sha256" % call[-1])
    return super().redirect_request(*call)


def download(url, output, *handlers):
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
      return output.seek(0)
    except (OSError, http.client.HTTPException) as error:
      print("cannot download %s: %s" % (url, error), file=sys.stderr)
      if not pause or getattr(error, "code", 0) in (401, 403, 404, 407):
        sys.exit(1)
    time.sleep(pause)


web.proxy_bypass = is_direct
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
    sys.exit("%s lists no SHA-256 for %s" % (proof, name))
partial = destination + ".partial"
with open(partial, "w+b") as output:
  try:
    download(url, output)
    digest = hashlib.sha256(output.read()).hexdigest()
    if proof and digest not in wanted:
      sys.exit("%s has the SHA-256 %s, not %s" % (url, digest, " or ".join(wanted)))
  except SystemExit:
    os.remove(partial)
    raise
  os.fsync(output)
os.chmod(partial, 0o755)
os.rename(partial, destination)
