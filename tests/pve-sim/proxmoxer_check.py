"""proxmoxer, a client that shares nothing with ours, clones, configures, uploads and starts against pve-sim.

usage: pve-sim -- python3 proxmoxer_check.py    (needs proxmoxer, requests and requests_toolbelt)
"""

import hashlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from proxmoxer import ProxmoxAPI, ResourceException  # type: ignore[import-untyped, import-not-found, unused-ignore]
from proxmoxer.tools import Tasks  # type: ignore[import-untyped, import-not-found, unused-ignore]

VMID = 4242
# Past 10 MiB, proxmoxer streams an upload through requests_toolbelt.
UPLOADS = {"small.iso": 4096, "large.iso": 12 << 20}


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        sys.exit(f"{what}: got {got!r}, wanted {wanted!r}")
    print(f"ok  {what}")


def connect() -> Any:
    user, token = os.environ["PROXMOX_VE_API_TOKEN"].split("!")
    name, secret = token.split("=")
    host = urlsplit(os.environ["PROXMOX_VE_ENDPOINT"]).netloc
    ca_file = os.environ["PVE_SIM_CA_FILE"]
    return ProxmoxAPI(host, user=user, token_name=name, token_value=secret, verify_ssl=ca_file, timeout=60)


def finish(api: Any, what: str, upid: str) -> None:
    status = Tasks.blocking_status(api, upid, timeout=120, polling_interval=0.05)
    expect(what, status and status["exitstatus"], "OK")


def upload(api: Any, path: Path, size: int) -> None:
    path.write_bytes(os.urandom(size))
    checksum = {"checksum-algorithm": "sha256", "checksum": hashlib.sha256(path.read_bytes()).hexdigest()}
    with path.open("rb") as file:
        upid = api.nodes("pve1").storage("local").upload.post(content="iso", **checksum, filename=file)
    finish(api, f"upload {path.name}", upid)


def refusal(vm: Any, **settings: str) -> object:
    try:
        return vm.config.put(**settings)
    except ResourceException as error:
        return error.status_code, list(error.errors)


def main() -> None:
    api = connect()
    node = api.nodes("pve1")
    vm = node.qemu(VMID)

    finish(api, "clone", node.qemu(9000).clone.post(newid=VMID, name="proxmoxer", full=1))
    with tempfile.TemporaryDirectory() as folder:
        for name, size in UPLOADS.items():
            upload(api, Path(folder, name), size)
    listed = {file["volid"]: file["size"] for file in node.storage("local").content.get(content="iso")}
    expect("listed files", listed, {f"local:iso/{name}": size for name, size in UPLOADS.items()})

    vm.config.put(cores=3, memory=1024, tags="Web;a", scsi1="local:iso/small.iso,media=cdrom")
    finish(api, "resize", vm.resize.put(disk="scsi0", size="8G"))
    config = vm.config.get()
    wanted = {
        "name": "proxmoxer",
        "cores": 3,
        "memory": "1024",
        "tags": "a;web",
        "scsi0": f"local-lvm:vm-{VMID}-disk-0,size=8G",
        "scsi1": "local:iso/small.iso,media=cdrom,size=4K",
    }
    expect("config", {key: config.get(key) for key in wanted}, wanted)
    expect("a wrong value is refused", refusal(vm, cores="many"), (400, ["cores"]))

    finish(api, "start", vm.status.start.post())
    expect("status", vm.status.current.get()["status"], "running")


if __name__ == "__main__":
    main()
