"""One request, and its one line of reply."""

from __future__ import annotations

import json
import os

import facts
import steps
from base import Json

#: A login that runs one command often has a shorter one, and sudo may set another.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def answer(request: Json) -> Json | None:
    ask = request["ask"]
    if ask == "facts":
        return facts.gather(request["full"])
    if ask == "preflight":
        steps.preflight(request["actions"])
        return None
    if ask == "start":
        return steps.start(request["id"], request["step"])
    return steps.stop(request["id"]) if ask == "stop" else steps.state(request["id"])


def main(request: Json) -> None:
    os.environ.update(PATH=PATH, HOME="/root")
    os.umask(0o022)
    os.chdir("/")
    try:
        reply: Json = {"ok": answer(request)}
    except Exception as error:  # noqa: BLE001
        reply = {"refusal": steps.describe(error)}
    print("\nmachineops-reply " + json.dumps(reply), flush=True)
