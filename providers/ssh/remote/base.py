"""Files and programs, as every other module uses them."""

from __future__ import annotations

import os
import selectors
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Dict, NamedTuple

Json = Dict[str, Any]

HOME = Path("/var/lib/machineops")
TAIL_BYTES = 16 * 1024


class Refusal(Exception):
    """A fault that a person can put right. The reason is one CamelCase word."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Ended(NamedTuple):
    #: None if it was stopped at its time limit.
    exit_code: int | None
    stdout: str
    stderr: str


def read(path: str | Path) -> str:
    """Empty if the file cannot be read."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, content: bytes, mode: int = 0o600, owner: tuple[int, int] = (-1, -1)) -> None:
    """A power cut leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    # In a folder that others can write, it could be a link.
    partial.unlink(missing_ok=True)
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        os.fchown(file.fileno(), *owner)
        os.fchmod(file.fileno(), mode)
    sync(partial)
    partial.replace(path)
    sync(path.parent)


def copy(source: Path, destination: Path) -> None:
    like = source.stat()
    write(destination, source.read_bytes(), like.st_mode & 0o7777, (like.st_uid, like.st_gid))


def require_room(megabytes: int) -> None:
    place = next(folder for folder in [HOME, *HOME.parents] if folder.exists())
    usage = os.statvfs(place)
    free = usage.f_bfree * usage.f_frsize >> 20
    if free < megabytes:
        raise Refusal("DiskFull", f"{place} has {free} MiB free, and this needs {megabytes}: make room")


def require_program(name: str, package: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Refusal("UnsupportedOperation", f"the host lacks the program {name}: install {package}")
    return path


def run(words: list[str], seconds: float) -> Ended:
    """Keeps only the end of what it prints. When its time is up, or this process is stopped, its group is killed."""
    deadline = time.monotonic() + seconds
    pipe = subprocess.PIPE
    child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True)
    assert child.stdout and child.stderr
    tails = {child.stdout.fileno(): b"", child.stderr.fileno(): b""}
    selector = selectors.DefaultSelector()
    for descriptor in tails:
        selector.register(descriptor, selectors.EVENT_READ)
    code = None
    try:
        while time.monotonic() < deadline:
            # Something that it has left running may hold the pipes open, so their end is not waited for.
            code = child.poll()
            ready = selector.select(0.05 if code is None else 0)
            for key, _ in ready:
                chunk = os.read(key.fd, 1 << 20)
                tails[key.fd] = (tails[key.fd] + chunk)[-TAIL_BYTES:]
                if not chunk:
                    selector.unregister(key.fd)
            if code is not None:
                break
    finally:
        if code is None:
            os.killpg(child.pid, signal.SIGKILL)
    stdout, stderr = (tail.decode(errors="replace") for tail in tails.values())
    return Ended(128 - code if code is not None and code < 0 else code, stdout, stderr)


def check(words: list[str], reason: str, seconds: float = 120, title: str = "") -> None:
    code, stdout, stderr = run(words, seconds)
    if code != 0:
        how = f"was stopped after {seconds:.0f}s" if code is None else f"ended with status {code}"
        said = (stderr.strip() or stdout.strip())[-1000:]
        raise Refusal(reason, f"{title or ' '.join(words)} {how}: {said}")
