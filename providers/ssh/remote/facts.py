"""What the running system knows of its machine. Nothing here changes anything."""

from __future__ import annotations

import ipaddress
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from base import Json, read

DMI = ["product_uuid", "product_serial", "board_serial", "sys_vendor", "product_name", "bios_version"]
#: NVIDIA and AMD. Other makers' display devices are the BMC's or the processor's own.
GPU_VENDORS = ("0x10de", "0x1002")
#: Display controllers and processing accelerators.
GPU_CLASSES = ("0x03", "0x12")
#: The installer has no driver for these, so it never sees such a disk.
UNSEEN_TRANSPORTS = ("usb", "fc", "fcoe", "iscsi")


def boot_id() -> str:
    return read("/proc/sys/kernel/random/boot_id")


def memory_bytes() -> int:
    found = re.search(r"^MemTotal:\s*(\d+) kB", read("/proc/meminfo"), re.MULTILINE)
    return int(found[1]) * 1024 if found else 0


def printed_json(*words: str) -> Any:
    """None if the program is missing or fails."""
    try:
        return json.loads(subprocess.run(words, capture_output=True, timeout=5, check=True).stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def gather(full: bool) -> Json:
    dmi = {name: read("/sys/class/dmi/id/" + name) for name in DMI}
    facts: Json = {"dmi": {name: text for name, text in dmi.items() if text}, "machine_id": read("/etc/machine-id")}
    if full:
        cpus = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/physical_package_id")
        packages = [read(path) for path in cpus]
        devices = Path("/sys/bus/pci/devices").glob("*")
        facts["hardware"] = {
            "machine": os.uname().machine,
            "sockets": len(set(packages)),
            "threads": len(packages),
            "memory_bytes": memory_bytes(),
            "gpus": sum(is_gpu(device) for device in devices),
            "disks": disks(),
            "network": network(),
        }
    return facts


def is_gpu(device: Path) -> bool:
    is_slice = (device / "physfn").exists()
    return read(device / "vendor") in GPU_VENDORS and read(device / "class").startswith(GPU_CLASSES) and not is_slice


def disks() -> list[Json]:
    columns = "NAME,TYPE,SIZE,SERIAL,WWN,MODEL,ROTA,RM,RO,LOG-SEC,TRAN,MAJ:MIN,MOUNTPOINT,LABEL"
    listing = printed_json("lsblk", "--json", "--bytes", "--output", columns) or {}
    paths = {link.resolve().name: link.name for link in sorted(Path("/dev/disk/by-path").glob("*"), reverse=True)}
    device = os.stat("/").st_dev

    def holds_root(entry: Json) -> bool:
        # lsblk shows only one mount of each, and btrfs has device numbers of its own.
        is_root = entry["mountpoint"] == "/" or entry["maj:min"].strip() == f"{os.major(device)}:{os.minor(device)}"
        return is_root or any(holds_root(child) for child in entry.get("children", []))

    def has_seed(entry: Json) -> bool:
        return any((it["label"] or "").lower() == "cidata" for it in [entry, *entry.get("children", [])])

    def flag(value: Any) -> bool:
        return value in (True, "1")

    return [
        {
            "name": disk["name"],
            **{key: (disk[key] or "").strip()[:128] or None for key in ("serial", "wwn", "model")},
            "by_path": paths.get(disk["name"]),
            "size_bytes": int(disk["size"] or 0),
            "sector_bytes": int(disk["log-sec"] or 0),
            "rotational": flag(disk["rota"]),
            "is_usable": not (flag(disk["rm"]) or flag(disk["ro"]) or disk["tran"] in UNSEEN_TRANSPORTS)
            and int(disk["size"] or 0) > 0,
            "holds_root": holds_root(disk),
            "has_seed": has_seed(disk),
        }
        for disk in listing.get("blockdevices", [])
        if disk["type"] == "disk" and not disk["name"].startswith(("zram", "rbd", "nbd", "zd", "drbd"))
    ]


def network() -> Json | None:
    links = printed_json("ip", "-j", "-d", "address")
    if links is None:
        return None
    return {
        # A Node has one of these for each pod.
        "links": [link for link in links if link.get("linkinfo", {}).get("info_kind") != "veth"],
        "routes4": default_routes("-4"),
        "routes6": default_routes("-6"),
        "dns": name_servers(),
    }


def default_routes(family: str) -> list[Json]:
    return printed_json("ip", "-j", family, "route", "show", "default") or []


def name_servers() -> list[str]:
    text = read("/run/systemd/resolve/resolv.conf") or read("/etc/resolv.conf")
    servers = []
    for word in re.findall(r"^nameserver\s+([0-9a-fA-F.:]+)\s*$", text, re.MULTILINE):
        try:
            servers += [] if ipaddress.ip_address(word).is_loopback else [word]
        except ValueError:
            continue
    return servers
