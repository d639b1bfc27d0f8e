"""Downloads, by the way that the Site prescribes."""

from __future__ import annotations

import contextlib
import http.client
import ipaddress
import socket
import ssl
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Iterator

from base import Json, Refusal

TIMEOUT_SECONDS = 30


class Interrupted(Refusal):
    """The server was not there, or went away. It may come back."""


def is_direct(host: str, no_proxy: str) -> bool:
    for entry in filter(None, no_proxy.lower().split(",")):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry in ("*", host) or host.endswith("." + entry.lstrip("*.")):
                return True
    return False


class SiteProxy(urllib.request.ProxyHandler):
    def __init__(self, source: Json) -> None:
        super().__init__({scheme: source["proxy"] for scheme in ("http", "https") if source.get("proxy")})
        self.no_proxy = source.get("no_proxy", "")

    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        host = urllib.parse.urlsplit(req.full_url).hostname or ""
        return None if is_direct(host, self.no_proxy) else super().proxy_open(req, proxy, type)


@contextlib.contextmanager
def fetching(source: Json, what: str, reason: str, span: list[int] | None = None, only_ca: bool = False) -> Iterator[Any]:
    """`what` stands for the URL in messages, since that may be a secret."""
    tls = ssl.create_default_context(cadata=source["ca"] if only_ca else None)
    if source["ca"].strip():
        tls.load_verify_locations(cadata=source["ca"])
    # Python 3.13 would refuse many a private CA.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    request = urllib.request.Request(source["url"])
    if span:
        request.add_header("Range", f"bytes={span[0]}-{span[1] - 1}")
    if source.get("authorization"):
        request.add_unredirected_header("Authorization", source["authorization"])
    opener = urllib.request.build_opener(SiteProxy(source), urllib.request.HTTPSHandler(context=tls))
    try:
        with opener.open(request, timeout=TIMEOUT_SECONDS) as reply:
            yield reply
    except (OSError, http.client.HTTPException) as error:
        kind = Interrupted if may_pass(error) else Refusal
        raise kind(reason, f"the host cannot fetch {what}: {error}") from error


def may_pass(error: object) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code in (502, 503, 504)
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    return isinstance(cause, (ConnectionError, socket.timeout, ssl.SSLEOFError, http.client.IncompleteRead))
