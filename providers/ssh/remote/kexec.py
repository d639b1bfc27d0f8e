"""Starting the installer from the running system."""

from __future__ import annotations

import os
import shutil
import socket
import time
import urllib.parse
from pathlib import Path

import facts
import node
import web
from base import HOME, Json, Refusal, check, read, require_program, require_room, write

STAGED = HOME / "installer"
#: The initramfs is held packed and unpacked, beside the installer's buffers.
LEAST_MEMORY_MIB = 900
#: Long enough for the operator to restart, or for another replica to take over.
OPERATOR_PATIENCE_SECONDS = 90


def may_stage() -> None:
    node.require_systemd()
    lockdown = read("/sys/kernel/security/lockdown")
    for is_so, problem in [
        (os.uname().machine != "x86_64", f"its processor is {os.uname().machine}, and the installer is for x86-64"),
        (not Path("/sys/firmware/efi").exists(), "it boots by legacy BIOS, and the image needs UEFI"),
        (not read("/sys/class/dmi/id/product_uuid"), "it has no SMBIOS UUID, by which the installer would know it"),
        (not Path("/sys/kernel/kexec_loaded").exists(), "its kernel has no kexec"),
        (read("/proc/sys/kernel/kexec_load_disabled") == "1", "kernel.kexec_load_disabled is set: unset it and reboot"),
        (bool(lockdown) and "[none]" not in lockdown, "its kernel is in lockdown: turn Secure Boot off"),
        (facts.memory_bytes() >> 20 < LEAST_MEMORY_MIB, f"it has under {LEAST_MEMORY_MIB} MiB of memory"),
    ]:
        if is_so:
            raise Refusal("UnsupportedOperation", f"the host cannot start the installer, because {problem}")
    require_program("kexec", "kexec-tools")
    require_room(256)


def stage(step: Json) -> None:
    may_stage()
    boot, image = step["boot"], step.get("download")
    require_lasting_route(boot, "OperatorUnreachable")
    if image:
        require_lasting_route(image, "ImageUnreachable")
        with web.fetching(image, f"the image {image['url']}", "ImageUnreachable", [0, 1]):
            pass
    parts = fetch_installer(boot)
    write(STAGED / "kernel", parts["kernel"])
    write(STAGED / "initramfs", padded(parts["initramfs"]) + archive(boot["job_path"], parts["job"]))
    write(STAGED / "command-line", boot["command_line"].encode())
    try:
        load()
    finally:
        # While it is loaded, a plain reboot could start it.
        unload()


def fetch_installer(boot: Json) -> dict[str, bytes]:
    deadline = time.monotonic() + OPERATOR_PATIENCE_SECONDS
    while True:
        try:
            return {name: fetch_part(boot, *boot[name]) for name in ("kernel", "initramfs", "job")}
        except web.Interrupted:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def fetch_part(boot: Json, start: int, end: int) -> bytes:
    what = "the installer from the operator's --report-url"
    with web.fetching(boot, what, "OperatorUnreachable", [start, end], only_ca=True) as reply:
        part: bytes = reply.read(end - start)
    if len(part) != end - start:
        raise web.Interrupted("OperatorUnreachable", f"the download of {what} was cut short: try again")
    return part


def require_lasting_route(source: Json, reason: str) -> None:
    """The installer has neither this system's tunnels nor its /etc/hosts."""
    host = urllib.parse.urlsplit(source["url"]).hostname or ""
    if source.get("proxy") and not web.is_direct(host, source["no_proxy"]):
        host = urllib.parse.urlsplit(source["proxy"]).hostname or ""
    if any(host in line.partition("#")[0].lower().split()[1:] for line in read("/etc/hosts").splitlines()):
        raise Refusal(reason, f"the host finds {host} in /etc/hosts, which the installer lacks: use DNS, or an address")
    try:
        address = str(socket.getaddrinfo(host, None)[0][4][0])
    except OSError:
        return  # The download says so.
    links = {link["ifname"]: link.get("link_type") for link in (facts.network() or {"links": []})["links"]}
    for route in facts.printed_json("ip", "-j", "route", "get", address) or []:
        if links.get(route["dev"]) != "ether":
            raise Refusal(reason, f"the host reaches {host} through {route['dev']}, which the installer will not have")


def padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % 4)


def archive(path: str, content: bytes) -> bytes:
    """One file and its folders, in the kernel's "newc" format. The kernel unpacks archives that follow each other."""

    def entry(number: int, name: str, mode: int, data: bytes) -> bytes:
        fields = [number, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
        return padded(("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode()) + padded(data)

    names = path.strip("/").split("/")
    entries = [("/".join(names[:depth]), 0o40700, b"") for depth in range(1, len(names))]
    entries += [("/".join(names), 0o100600, content), ("TRAILER!!!", 0, b"")]
    return b"".join(entry(number, *fields) for number, fields in enumerate(entries, 1))


def load() -> None:
    options = [f"--initrd={STAGED / 'initramfs'}", f"--command-line={read(STAGED / 'command-line')}"]
    check(["kexec", "--kexec-syscall-auto", "--load", str(STAGED / "kernel"), *options], "KexecFailed", title="kexec")


def unload() -> None:
    if read("/sys/kernel/kexec_loaded") == "1":
        check(["kexec", "--kexec-syscall-auto", "--unload"], "KexecFailed")


def start(_: Json) -> None:
    load()
    try:
        check(["systemctl", "kexec"], "KexecFailed")
    except Refusal:
        unload()
        raise


def unstage(_: Json) -> None:
    if STAGED.exists():
        unload()
        shutil.rmtree(STAGED)
