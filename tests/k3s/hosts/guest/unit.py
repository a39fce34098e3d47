"""Usage: unit.py start|restart|stop UNIT block|no-block

Each started unit has a supervisor, which holds the unit's lock and writes its state where systemctl reads it.
"""

import fcntl
import os
import re
import select
import shlex
import signal
import socket
import subprocess
import sys
import time

VERB, UNIT, BLOCK = sys.argv[1:]
STATE = f"/run/systemd/units/{UNIT}"
TOOLS = "/opt/stand-in"
PATH = f"/usr/local/sbin:/usr/local/bin:{TOOLS}:/usr/sbin:/usr/bin:/sbin:/bin"


def lines_of(path: str) -> list[str]:
    with open(path, encoding="utf-8") as file:
        text = "".join(line for line in file if not line.lstrip().startswith(("#", ";")))
    return [line.strip() for line in text.replace("\\\n", " ").splitlines() if "=" in line]


def record(active: str, sub: str, main: int = 0, restarts: int = 0) -> None:
    with open(f"{STATE}.new", "w", encoding="utf-8") as file:
        print(active, sub, main, restarts, sep=",", file=file)
    os.replace(f"{STATE}.new", STATE)


class Attempt:
    """One run of the service."""

    def __init__(self, restarts: int) -> None:
        self.restarts = restarts
        self.process: subprocess.Popen[bytes] | None = None
        self.keys: dict[str, list[str]] = {}
        for key, _, value in (line.partition("=") for line in lines_of(f"/run/systemd/loaded/{UNIT}")):
            self.keys[key] = self.keys.get(key, []) + [value] if value else []
        self.environment = {"PATH": PATH, "NOTIFY_SOCKET": f"{STATE}.notify"}

    def last(self, key: str) -> str:
        return (self.keys.get(key) or [""])[-1]

    def unmet(self, prefix: str) -> bool:
        tests = (("PathExists", os.path.exists), ("PathIsMountPoint", is_mount_point))
        paths = [(test, path) for key, test in tests for path in self.keys.get(prefix + key, [])]
        return any(test(path.removeprefix("!")) == path.startswith("!") for test, path in paths)

    def spawn(self, line: str) -> "subprocess.Popen[bytes]":
        def expand(found: re.Match[str]) -> str:
            return self.environment.get(found[1], "") if found[1] else found[0][0]

        words = []
        for word in shlex.split(line.lstrip("-+")):
            if re.fullmatch(r"\$\w+", word):
                words += shlex.split(self.environment.get(word[1:], ""))
            else:
                words.append(re.sub(r"\$\{(\w+)\}|\$\$|%%", expand, word))
        # A full path must not reach the real machine's modprobe or systemctl.
        if os.path.exists(tool := f"{TOOLS}/{os.path.basename(words[0])}"):
            words[0] = tool
        self.process = subprocess.Popen(words, env=self.environment, cwd="/", start_new_session=True)
        return self.process

    def run(self, notices: socket.socket) -> int:
        pairs = [pair for line in self.keys.get("Environment", []) for pair in shlex.split(line)]
        for path in self.keys.get("EnvironmentFile", []):
            if not path.startswith("-") or os.path.exists(path[1:]):
                pairs += [" ".join(shlex.split(line)) for line in lines_of(path.removeprefix("-"))]
        self.environment |= dict(pair.partition("=")[::2] for pair in pairs)
        for line in self.keys.get("ExecStartPre", []):
            try:
                status = self.spawn(line).wait()
            except OSError:
                status = 203
            if status and not line.startswith("-"):
                return status
        main = self.spawn(self.last("ExecStart"))
        with open("/var/lib/stand-in/starts", "a", encoding="utf-8") as starts:
            print(os.uname().nodename, UNIT, file=starts)
        state = ("activating", "start") if self.last("Type") == "notify" else ("active", "running")
        record(*state, main.pid, self.restarts)
        with open(os.pidfd_open(main.pid), "rb") as ended:
            while notices.fileno() in select.select([notices.fileno(), ended.fileno()], [], [])[0]:
                if b"READY=1" in notices.recv(4096).split():
                    record("active", "running", main.pid, self.restarts)
        return main.wait()

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            record("deactivating", "stop-sigterm", self.process.pid, self.restarts)
            send = os.kill if self.last("KillMode") == "process" else os.killpg
            send(self.process.pid, signal.SIGTERM)
            try:
                self.process.wait(90)
            except subprocess.TimeoutExpired:
                send(self.process.pid, signal.SIGKILL)


def is_mount_point(path: str) -> bool:
    return subprocess.call(["mountpoint", "-q", path]) == 0


def supervise(started: int) -> None:
    notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if os.path.exists(f"{STATE}.notify"):
        os.remove(f"{STATE}.notify")
    notices.bind(f"{STATE}.notify")
    attempt, outcome = Attempt(0), ("inactive", "dead")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        if attempt.unmet("Condition") or attempt.unmet("Assert"):
            return
        record("activating", "start-pre")
        os.close(started)
        for restarts in range(1, 20000):
            try:
                status = attempt.run(notices)
            except OSError as error:
                print(f"{UNIT}: {error}", flush=True)
                status = 203
            print(f"{UNIT}: Process exited, status={status}", flush=True)
            if attempt.last("Restart") != "always" and not (attempt.last("Restart") == "on-failure" and status):
                outcome = ("failed", "failed") if status else outcome
                return
            record("activating", "auto-restart", 0, restarts)
            # The pause grows, so that a unit that keeps failing does not take a core.
            time.sleep(min(0.2 * restarts, 2))
            attempt = Attempt(restarts)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        attempt.stop()
        record(*outcome)


def take_lock() -> int | None:
    lock = os.open(f"{STATE}.lock", os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def start(lock: int) -> None:
    waiting, started = os.pipe()
    if os.fork() == 0:
        os.setsid()
        os.umask(0o022)
        os.ftruncate(lock, 0)
        os.write(lock, f"supervisor={os.getpid()}".encode())
        journal = os.open(f"/var/log/journal/{UNIT}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640)
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (journal, 1), (journal, 2)):
            os.dup2(source, target)
        supervise(started)
        os._exit(0)
    os.close(started)
    os.close(lock)
    os.read(waiting, 1)


def wait_for_start() -> None:
    for _ in range(60000):
        with open(STATE, encoding="utf-8") as file:
            active, sub, _main, _restarts = file.read().split(",")
        if active == "active" or active == "inactive" and Attempt(0).unmet("Condition"):
            return
        if active != "activating" or sub == "auto-restart":
            break
        time.sleep(0.02)
    sys.exit(f"Job for {UNIT} failed because the control process exited with error code.")


def main() -> None:
    # The caller's locks must not live on in the service.
    os.closerange(3, 1024)
    lock = take_lock()
    if lock is None and VERB != "start":
        os.kill(int(lines_of(f"{STATE}.lock")[0].partition("=")[2]), signal.SIGTERM)
        for _ in range(10000):
            if (lock := take_lock()) is not None:
                break
            time.sleep(0.01)
    if VERB != "stop":
        if lock is not None:
            start(lock)
        if BLOCK == "block":
            wait_for_start()


main()
