"""Joining and leaving a cluster, and the care of the kubelet."""

from __future__ import annotations

import base64
import contextlib
import grp
import gzip
import hashlib
import os
import pwd
import re
import shlex
import shutil
import signal
import time
from pathlib import Path
from typing import Iterator

import web
from base import HOME, Json, Refusal, check, copy, read, require_program, require_room, run, sync, write

#: What the files that a join wrote held before, under their own paths. The other lists those that did not exist.
BEFORE = HOME / "before-join"
CREATED = HOME / "created-by-join"
KUBELET_HOME = Path("/var/lib/kubelet")
KUBELET_KEYS = [Path("/etc/kubernetes", name) for name in ("kubelet.conf", "bootstrap-kubelet.conf", "pki/ca.crt")]
IDENTITIES = [KUBELET_KEYS[0], KUBELET_HOME / "kubeconfig", KUBELET_HOME / "pki/kubelet-client-current.pem"]
OTHER_DISTRIBUTIONS = [
    "k3s", "k3s-agent", "rke2-agent", "rke2-server",
    "k0sworker", "k0scontroller", "snap.microk8s.daemon-kubelite",
]
MAX_KUBELET_BYTES = 1 << 30


def require_systemd() -> None:
    if not Path("/run/systemd/system").is_dir():
        raise Refusal("UnsupportedOperation", "the host does not run systemd")


def is_active(unit: str) -> bool:
    return run(["systemctl", "is-active", "--quiet", unit], 10).exit_code == 0


def has_kubelet() -> bool:
    code = run(["systemctl", "cat", "kubelet"], 10).exit_code
    if code is None:
        raise Refusal("HostError", "systemd on the host did not answer within 10s")
    return code == 0


def pod_processes() -> list[int]:
    """With either cgroup version, and either driver."""
    roots = [root for pattern in ("kubepods*", "*/kubepods*") for root in Path("/sys/fs/cgroup").glob(pattern)]
    listings = [Path(folder, "cgroup.procs") for root in roots for folder, _, _ in os.walk(root)]
    return [pid for listing in listings for pid in map(int, read(listing).split()) if pid > 0]


def other_distribution() -> str | None:
    return next(filter(is_active, OTHER_DISTRIBUTIONS), None)


def may_join() -> None:
    require_systemd()
    # A kubelet that was only installed keeps restarting, so that it runs says nothing.
    sign = next(filter(os.path.lexists, IDENTITIES), None) or other_distribution() or (pod_processes() and "its pods")
    if sign:
        raise Refusal(
            "HostInUse",
            "the host already belongs to a cluster. If that is this one, run `kubectl machine adopt`. If not, take it "
            f"out of that cluster, which removes {sign}",
        )
    require_room(512)


def may_tend() -> None:
    require_systemd()
    if not has_kubelet():
        raise Refusal("UnsupportedOperation", "the host has no kubelet.service")


def may_leave() -> None:
    require_systemd()
    unit = other_distribution()
    if unit:
        raise Refusal("UnsupportedOperation", f"the host runs {unit}, which has its own way to leave: use that first")


def running_kubelet() -> Path:
    """The program of the unit, which may not be the first on the PATH."""
    may_tend()
    shown = run(["systemctl", "show", "--property=ExecStart", "kubelet"], 10).stdout
    program = re.search(r"path=(\S*\bkubelet) ;", shown)
    if not program:
        raise Refusal("UnsupportedOperation", "the ExecStart of kubelet.service is no program named kubelet")
    return Path(require_program(program[1], "it")).resolve()


def join(step: Json) -> None:
    may_join()
    config = step["config"]
    write(CREATED, read(CREATED).encode())
    run_commands("bootcmd", config.get("bootcmd") or [], step["seconds"])
    for file in config.get("write_files") or []:
        write_file(file)
    run_commands("runcmd", config.get("runcmd") or [], step["seconds"])


def run_commands(key: str, commands: list[str | list[object]], seconds: float) -> None:
    """As in cloud-init, they are one script, which goes on after a command that fails."""
    lines = [it if isinstance(it, str) else " ".join(shlex.quote(str(word)) for word in it) for it in commands if it]
    script = HOME / key
    write(script, "\n".join([*lines, "exit 0\n"]).encode())
    try:
        check(["sh", str(script)], "JoinFailed", seconds, f"the user data's {key}")
    finally:
        script.unlink()


def write_file(file: Json) -> None:
    path, content, encoding = Path("/", file["path"]), str(file.get("content", "")).encode(), file.get("encoding", "")
    if "b64" in encoding or "base64" in encoding:
        content = base64.b64decode(content)
    if "gz" in encoding:
        content = gzip.decompress(content)
    kept, created = BEFORE / path.relative_to("/"), read(CREATED).splitlines()
    if not path.exists():
        write(CREATED, "\n".join([*created, str(path)]).encode())
    elif str(path) not in created and not kept.exists():
        BEFORE.mkdir(mode=0o700, exist_ok=True)
        copy(path, kept)
    if file.get("append") and path.exists():
        content = path.read_bytes() + content
    mode = file.get("permissions", 0o644)
    user, _, group = (file.get("owner") or "").partition(":")
    owner = (pwd.getpwnam(user).pw_uid if user else -1, grp.getgrnam(group).gr_gid if group else -1)
    write(path.resolve(), content, int(mode, 8) if isinstance(mode, str) else mode, owner)


def leave(step: Json) -> None:
    if step["was_joined"] and not CREATED.exists():
        return
    if has_kubelet():
        check(["systemctl", "disable", "--now", "kubelet"], "LeaveFailed")
    stop_pods()
    empty_kubelet_home()
    for path in [*KUBELET_KEYS, HOME / "may-join", *map(Path, read(CREATED).splitlines())]:
        path.unlink(missing_ok=True)
    for kept in filter(Path.is_file, BEFORE.rglob("*")):
        copy(kept, Path("/", kept.relative_to(BEFORE)).resolve())
    shutil.rmtree(BEFORE, ignore_errors=True)
    CREATED.unlink(missing_ok=True)
    check(["systemctl", "daemon-reload"], "LeaveFailed")


def stop_pods() -> None:
    """What a drain leaves: static pods, those of DaemonSets, and any that it gave up on. Their volumes may move next."""
    run(["systemctl", "stop", "kubepods.slice"], 120)
    for _ in range(50):
        left = pod_processes()
        if not left:
            return
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.2)
    raise Refusal("LeaveFailed", f"the process {left[0]} of a pod does not end: reboot the host, and try again")


def empty_kubelet_home() -> None:
    """Never through a mount: that would delete what is on a pod's volume."""
    home = KUBELET_HOME.resolve()
    for mount in sorted(mounts_below(home), reverse=True):
        run(["umount", mount], 30)
    left = mounts_below(home)
    if left:
        raise Refusal("LeaveFailed", f"{left[0]} is still mounted: unmount it, and try again")
    for entry in home.glob("*"):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def mounts_below(folder: Path) -> list[str]:
    fields = (line.split()[1] for line in Path("/proc/mounts").read_text().splitlines())
    mounts = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in fields)
    return [mount for mount in mounts if mount.startswith(f"{folder}/")]


def restart(_: Json) -> None:
    runtimes = [unit for unit in ("containerd", "crio") if is_active(unit)]
    check(["systemctl", "restart", *runtimes, "kubelet"], "RestartFailed")


def kubelet_and_backup(step: Json) -> tuple[Path, Path]:
    kubelet = running_kubelet()
    return kubelet, kubelet.with_name(f".kubelet-before-{step['operation']}")


def upgrade(step: Json) -> None:
    kubelet, backup = kubelet_and_backup(step)
    new, url, digest = kubelet.with_name(".kubelet-new"), step["download"]["url"], hashlib.sha256()
    try:
        with new.open("wb") as file:
            for chunk in download(step["download"]):
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > MAX_KUBELET_BYTES:
                    raise Refusal("DownloadFailed", f"{url} is over 1 GiB: give the kubelet itself")
        if digest.hexdigest() != step["sha256"]:
            raise Refusal("ChecksumMismatch", f"{url} has the SHA-256 {digest.hexdigest()}, not {step['sha256']}")
        new.chmod(0o755)
        sync(new)
        check(["sh", "-c", '"$0" --version', str(new)], "KubeletUnusable", 30, f"the kubelet from {url}")
        for older in kubelet.parent.glob(".kubelet-before-*"):
            older.unlink()
        os.link(kubelet, backup)
        new.replace(kubelet)
    finally:
        new.unlink(missing_ok=True)
    sync(kubelet.parent)
    check(["systemctl", "restart", "kubelet"], "RestartFailed")


def download(source: Json) -> Iterator[bytes]:
    """Apart from the writing, so that a full disk is not taken for the network's fault."""
    with web.fetching(source, source["url"], "DownloadFailed") as reply:
        yield from iter(lambda: reply.read(1 << 20), b"")


def revert(step: Json) -> None:
    kubelet, backup = kubelet_and_backup(step)
    if backup.exists():
        backup.replace(kubelet)
        sync(kubelet.parent)
        # A kubelet that kept crashing may have used up its starts.
        run(["systemctl", "reset-failed", "kubelet"], 10)
        check(["systemctl", "restart", "kubelet"], "RestartFailed")
