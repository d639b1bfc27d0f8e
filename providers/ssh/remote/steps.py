"""Runs each step once, detached from the connection, and keeps its result.

A step's folder appears whole and on the disk before the step does anything, and is what says that it has begun. Its
process holds a lock there for as long as it lives.
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path
from typing import Any, Callable

import facts
import kexec
import node
import script
from base import HOME, Json, Refusal, read, require_room, sync, write

STEPS = HOME / "steps"
KEEP_SECONDS = 30 * 24 * 3600
#: A step that is over by then needs no second call.
SHORT_WAIT_SECONDS = 0.3

#: For each action: what must hold beforehand, and the work.
ACTIONS: dict[str, tuple[Callable[[], object], Callable[[Json], Json | None]]] = {
    "join": (node.may_join, node.join),
    "leave": (node.may_leave, node.leave),
    "restart": (node.may_tend, node.restart),
    "reboot": (node.require_systemd, script.reboot),
    "upgrade": (node.running_kubelet, node.upgrade),
    "revert": (node.running_kubelet, node.revert),
    "exec": (lambda: None, script.execute),
    "stage": (kexec.may_stage, kexec.stage),
    "kexec": (kexec.may_stage, kexec.start),
    "unstage": (lambda: None, kexec.unstage),
}
#: Their success is the end of this system, so only a failure is recorded.
ENDING = ("reboot", "kexec")
#: Stopping the others halfway would do more harm than letting them end.
STOPPABLE = ("join", "exec", "stage")
#: They download, and have no other time limit.
TIMED = ("upgrade", "stage")
#: All others take turns, so that no step is overtaken by the one that undoes it.
UNORDERED = ("exec", "reboot")
CANCELLED = Refusal("Cancelled", "the step was stopped on the host")


def preflight(actions: list[str]) -> None:
    require_room(1)
    for action in actions:
        ACTIONS[action][0]()


def folder_of(step_id: str) -> Path:
    if not re.fullmatch(r"[0-9A-Za-z][-0-9A-Za-z]*", step_id):
        raise Refusal("InvalidSpec", f"{step_id!r} is no step ID")
    return STEPS / step_id


def is_alive(folder: Path) -> bool:
    with (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def state(step_id: str) -> Json:
    folder = folder_of(step_id)
    if not folder.exists():
        return {"state": "absent"}
    # Before the result is read, or one that is written in between would be missed.
    was_alive = is_alive(folder)
    result: Json = json.loads(read(folder / "result") or "{}")
    if result:
        return result
    if read(folder / "boot-id") != facts.boot_id():
        return {"state": "rebooted"}
    return {"state": "running" if was_alive else "lost"}


def start(step_id: str, step: Json) -> Json:
    folder = folder_of(step_id)
    for old in STEPS.glob("*"):
        if old.is_dir() and old != folder and time.time() - old.stat().st_mtime > KEEP_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    if not folder.exists():
        draft = draft_of(folder, {"boot-id": facts.boot_id(), "action": step["action"]})
        with (draft / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if claim(draft, folder) and os.fork() == 0:
                detach_and_work(folder, step)
    return settled(step_id, SHORT_WAIT_SECONDS)


def draft_of(folder: Path, files: dict[str, str]) -> Path:
    STEPS.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = STEPS / f".{folder.name}.{os.getpid()}"
    for name, text in {"lock": "", **files}.items():
        write(draft / name, text.encode())
    return draft


def claim(draft: Path, folder: Path) -> bool:
    """Of two requests that race, only one can rename."""
    try:
        draft.rename(folder)
    except OSError as error:
        shutil.rmtree(draft)
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        raise
    for parent in STEPS, HOME, HOME.parent:
        sync(parent)
    return True


def settled(step_id: str, seconds: float) -> Json:
    deadline = time.monotonic() + seconds
    while state(step_id)["state"] == "running" and time.monotonic() < deadline:
        time.sleep(0.02)
    return state(step_id)


def limit_time(seconds: float, why: str) -> None:
    def time_out(*_: Any) -> None:
        raise Refusal("StepTimeout", f"{why} after {seconds:.0f}s")

    signal.signal(signal.SIGALRM, time_out)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def detach_and_work(folder: Path, step: Json) -> None:
    def cancel(*_: Any) -> None:
        raise CANCELLED

    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in 0, 1, 2:
            os.dup2(nothing, descriptor)
        try:
            signal.signal(signal.SIGUSR1, cancel)
            write(folder / "pid", str(os.getpid()).encode())
            if step["action"] not in UNORDERED:
                limit_time(step["seconds"], "an earlier step still ran on the host")
                fcntl.flock(os.open(STEPS / "turn", os.O_RDONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX)
                signal.alarm(0)
            if step["action"] in TIMED:
                limit_time(step["seconds"], "the host was not done with its downloads")
            result = {"state": "done", "output": ACTIONS[step["action"]][1](step)}
        except Exception as error:  # noqa: BLE001
            result = {"state": "failed", **describe(error)}
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.alarm(0)
        if result["state"] == "failed" or step["action"] not in ENDING:
            write(folder / "result", json.dumps(result).encode())
    finally:
        os._exit(0)


def stop(step_id: str) -> Json:
    folder = folder_of(step_id)
    if not folder.exists():
        # A start may still be on its way, and must find the step over.
        claim(draft_of(folder, {"result": json.dumps({"state": "failed", **describe(CANCELLED)})}), folder)
    pid = read(folder / "pid")
    if state(step_id)["state"] == "running" and read(folder / "action") in STOPPABLE and pid:
        os.kill(int(pid), signal.SIGUSR1)
    return settled(step_id, SHORT_WAIT_SECONDS)


def describe(error: Exception) -> Json:
    if isinstance(error, Refusal):
        return {"reason": error.reason, "message": str(error)}
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return {"reason": "DiskFull", "message": f"the host's disk is full ({error}): make room"}
    return {"reason": "HostError", "message": f"on the host: {type(error).__name__}: {error}"}
