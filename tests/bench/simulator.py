"""A fresh cluster for each run, and commands that are timed against it."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent


@dataclass
class Run:
    seconds: float
    # Of the largest process.
    peak_mib: float
    requests: list[Json]

    @property
    def writes(self) -> list[Json]:
        return [request for request in self.requests if request["method"] != "GET"]

    @property
    def bytes(self) -> int:
        return sum(request["request_bytes"] + request["response_bytes"] for request in self.requests)


class Lab:
    """A scratch folder with pvepipe installed in it, by the installer's own code: what is timed is what users get."""

    def __init__(self, folder: Path, tools: Path) -> None:
        self.folder, self.bin = folder, folder / "bin"
        folder.mkdir(parents=True, exist_ok=True)
        # Nothing else is inherited, so no setting can point a contender at a real cluster or a proxy.
        self.env = {"PATH": f"{self.bin}:{os.environ['PATH']}", "HOME": str(folder), "LC_ALL": "C.UTF-8"}
        script = '. "$0"; built=$1; lay_out "$2"'
        self.output(["bash", "-ec", script, str(CHECKOUT / "packaging/checkout.sh"), str(tools.resolve()), str(folder)])
        self.simulator = str(shutil.copy(tools / "pve-sim", folder))

    def output(self, command: list[str], stdin: str = "", env: dict[str, str] | None = None) -> str:
        done = subprocess.run(
            command, input=stdin, env=self.env | (env or {}), cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(f"bench: {shlex.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    @contextmanager
    def cluster(self, description: Json, rtt_ms: float, time_scale: float = 1) -> Iterator["Cluster"]:
        folder = Path(tempfile.mkdtemp(dir=self.folder, prefix="cluster-"))
        (folder / "cluster.json").write_text(json.dumps(description))
        options = f"--cluster cluster.json --log log --dump . --rtt-ms {rtt_ms} --time-scale {time_scale}".split()
        command = [self.simulator, *options]
        with subprocess.Popen(
            command, cwd=folder, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as server:
            assert server.stdout
            env: dict[str, str] = {}
            for line in server.stdout:
                name, _, value = shlex.split(line)[1].partition("=")
                env[name] = value
                if name == "PVE_SIM_CA_FILE":
                    break
            else:
                raise SystemExit("bench: pve-sim did not start")
            yield Cluster(self, folder, env)


@dataclass
class Cluster:
    """When it has stopped, `folder` holds its dump, and `dump` reads it."""

    lab: Lab
    folder: Path
    env: dict[str, str]

    @property
    def api(self) -> str:
        return self.env["PROXMOX_VE_ENDPOINT"] + "api2/json"

    @property
    def curl(self) -> list[str]:
        login = f"Authorization: PVEAPIToken={self.env['PROXMOX_VE_API_TOKEN']}"
        return ["curl", "-sSf", "--cacert", self.env["PVE_SIM_CA_FILE"], "-H", login]

    def get(self, path: str) -> Any:
        return json.loads(self.lab.output([*self.curl, self.api + path]))["data"]

    def dump(self) -> Json:
        return dict(json.loads((self.folder / "snapshot.json").read_text()))

    def time(self, command: list[str], stdin: str = "", env: dict[str, str] | None = None) -> Run:
        peak = self.folder / "peak"
        with open(self.folder / "log") as log:
            log.seek(0, os.SEEK_END)
            started = time.perf_counter()
            self.lab.output(["/usr/bin/time", "-f", "%M", "-o", str(peak), *command], stdin, self.env | (env or {}))
            seconds = time.perf_counter() - started
            return Run(seconds, int(peak.read_text()) / 1024, [json.loads(line) for line in log])
