"""The programs that k3s holds within one process. Here they are its children, and end with it."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..common import DATA, Fatal, log, read

LOGS = f"{DATA}/agent/logs"
T = TypeVar("T")


class Removed(Exception):
    """etcd found that its member is no longer in the cluster."""


def run(*command: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode:
        raise Fatal(f"{os.path.basename(command[0])}: {done.stderr.strip()}")
    return done.stdout


def options(values: dict[str, object]) -> list[str]:
    return [f"--{key}={value}" for key, value in values.items()]


class Children:
    def __init__(self) -> None:
        self.running: dict[str, tuple[list[str], subprocess.Popen[bytes]]] = {}

    def start(self, name: str, command: list[str]) -> None:
        os.makedirs(LOGS, exist_ok=True)
        if os.path.exists(path := f"{LOGS}/{name}.log"):
            os.replace(path, f"{path}.old")
        with open(path, "wb") as file:
            # Without the environment, since etcd would tell systemd that the unit is ready.
            tied = ["setpriv", "--pdeathsig=KILL", *command]
            environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
            child = subprocess.Popen(tied, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=environment)
        self.running[name] = command, child

    def stop(self) -> None:
        for _, child in self.running.values():
            child.kill()
            child.wait()

    def check(self) -> None:
        for name, (command, child) in list(self.running.items()):
            if child.poll() is None:
                continue
            said = read(f"{LOGS}/{name}.log")
            if name == "etcd" and "permanently removed from the cluster" in said:
                raise Removed
            # k3s would exit, but on a starved CPU a lease is lost through nobody's fault.
            if "leaderelection lost" not in said.lower():
                raise Fatal(f"{name} exited: {said[-400:].strip()}")
            self.start(name, command)

    def ticks(self, seconds: float) -> Iterator[int]:
        """Ends k3s when a child ends, and after six hours in case it was forgotten."""
        for tick in range(int(6 * 3600 / seconds)):
            self.check()
            yield tick
            time.sleep(seconds)
        raise Fatal("the stand-in k3s has run for too long")

    def wait(self, what: str, attempt: Callable[[], T]) -> T:
        """Tries until `attempt` is no longer refused."""
        ticks, said = self.ticks(1), ""
        while True:
            next(ticks)
            try:
                return attempt()
            except Fatal as refusal:
                if said != (said := str(refusal).splitlines()[0][:200]):
                    log("info", f"Waiting for {what}: {said}")
