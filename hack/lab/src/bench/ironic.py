"""Runs Ironic in the current folder, or watches its database, which costs it no CPU."""

import configparser
import functools
import hashlib
import importlib
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_SECONDS = 600


def serve(port: str, idle_period: str) -> None:
    here = Path.cwd()
    settings = configparser.ConfigParser(default_section="none")
    settings["DEFAULT"] = {
        "host": "localhost",
        "my_ip": "127.0.0.1",
        "state_path": str(here),
        "auth_strategy": "noauth",
        "rpc_transport": "none",
        "enabled_hardware_types": "redfish",
        "enabled_boot_interfaces": "redfish-virtual-media",
        "enabled_network_interfaces": "noop",
        "enabled_storage_interfaces": "noop",
        "enabled_vendor_interfaces": "no-vendor",
    }
    settings["api"] = {"host_ip": "127.0.0.1", "port": port}
    settings["conductor"] = {"enable_mdns": "false", "sync_power_state_interval": idle_period}
    settings["database"] = {"connection": f"sqlite:///{here}/ironic.db"}
    settings["dhcp"] = {"dhcp_provider": "none"}
    settings["oslo_concurrency"] = {"lock_path": str(here)}
    settings["deploy"] = {"http_url": f"http://127.0.0.1:{port}", "http_root": str(here), "iso_master_path": "iso"}
    settings["pxe"] = {"instance_master_path": "images", "tftp_master_path": "tftp"}
    with Path("ironic.conf").open("w") as file:
        settings.write(file)
    flags = ["--config-file", str(here / "ironic.conf")]
    subprocess.run([Path(sys.executable).with_name("ironic-dbsync"), *flags, "create_schema"], check=True)
    # As shipped, it derives a key from the password for every request to a BMC, which would hide all else.
    vars(hashlib)["pbkdf2_hmac"] = functools.cache(hashlib.pbkdf2_hmac)
    # It would also parse the system's roots for every connection, though it is told to verify nothing.
    os.environ.update(SSL_CERT_FILE=os.devnull, SSL_CERT_DIR=os.devnull)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        os.environ.pop(name, None)
    sys.argv = ["ironic", *flags]
    importlib.import_module("ironic.command.singleprocess").main()


def await_power(target: str) -> None:
    database = sqlite3.connect("file:ironic.db?mode=ro", uri=True, timeout=60)
    query = "SELECT power_state, target_power_state, reservation, last_error FROM nodes"
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (states := set(database.execute(query))) != {(target, None, None, None)}:
        if time.monotonic() > deadline or any(error for *_, error in states):
            sys.exit(f"not every node reached {target}: {states}")
        time.sleep(0.05)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        await_power(sys.argv[2])
