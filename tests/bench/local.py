"""The rows that wait for no task: the offline tools, and an upload."""

import json
import os
import subprocess
import time
from statistics import median

import jobs
from simulator import HERE, Lab, Run
from table import Row, at_most, network, spread, under


def wall(lab: Lab, command: list[str], stdin: str, repeats: int) -> list[float]:
    """From before the process is spawned until it has been reaped."""
    path, times = lab.write("stdin.json", stdin), []
    program = [str(lab.bin / command[0]), *command[1:]]
    for _ in range(repeats):
        with open(path) as file:
            started = time.perf_counter()
            subprocess.run(program, stdin=file, stdout=subprocess.DEVNULL, env=lab.env, cwd=lab.folder, check=True)
            times.append(time.perf_counter() - started)
    return times


def offline(lab: Lab, repeats: int) -> list[Row]:
    flows = lab.folder / "share/pvepipe/flows"
    tfvars = ["tfvars", f"{flows}/qfence/variables.json", "--var-file", f"{HERE}/inputs/qfence.tfvars"]
    record = jobs.flow(lab, "k3s").records[0]
    del record["cloud_init"]["rendered"]
    rows = []
    for command, stdin in [
        (tfvars, ""),
        (["qfence-peers", "-q"], lab.output(tfvars)),
        (["ci-render"], json.dumps(record)),
        (["pve-report", "records"], json.dumps(record)),
    ]:
        # Among so many short runs, the farthest one would only show the scheduler.
        ms = 1000 * median(wall(lab, command, stdin, 30 * repeats))
        work = f"`{command[0]}`, one input"
        rows.append({"Work": work, "pvepipe": spread([ms], "ms"), "Target": under(ms, 5, " ms")})

    def render(count: int) -> list[float]:
        records = (json.dumps(record | {"name": f"vm-{index}"}) for index in range(count))
        return wall(lab, ["ci-render"], "\n".join(records), repeats)

    few, many = render(1000), render(10_000)
    linear = {
        "Work": "`ci-render`, 10,000 records",
        "pvepipe": spread(many),
        "Compared with": f"10 × 1,000: {spread([10 * seconds for seconds in few])}",
        "Target": at_most(median(many) / median(few) / 10, 1.2),
    }
    return [*rows, linear]


def upload(lab: Lab, rtt_ms: float, repeats: int) -> tuple[Row, float]:
    """Also gives the peak of memory, in MiB.

    At time scale 0: the node's copy afterwards takes 5 s for either client, which would pull the ratio towards 1.
    """
    image, size = lab.folder / "image.qcow2", 2 << 30
    image.write_bytes(b"QFI\xfb" + (3).to_bytes(4) + bytes(16) + size.to_bytes(8))
    os.truncate(image, size)
    with open(image, "rb") as file:
        while file.read(1 << 20):
            pass
    ours: list[Run] = []
    curl: list[Run] = []
    # The first upload to a fresh simulator is slower, so the two take turns at going first.
    for turn in range(2 * repeats):
        with lab.cluster({}, rtt_ms, time_scale=0) as cluster:
            url = cluster.api + "/nodes/pve1/storage/local/upload"
            both = [
                (ours, ["pve-image"], json.dumps({"node": "pve1", "image": {"path": str(image), "file_name": "ours"}})),
                (curl, [*cluster.curl, "-H", "Expect:", "-F", "content=import", "-F", f"filename=@{image}", url], ""),
            ]
            for runs, command, stdin in reversed(both) if turn % 2 else both:
                runs.append(cluster.time(command, stdin))
        files = cluster.dump()["files"]
        if [file["size"] for file in files] != [size, size] or files[0]["sha256"] != files[1]["sha256"]:
            raise SystemExit(f"bench: pve-image and curl did not leave the same file: {files}")
    image.unlink()
    times, curl_times = [run.seconds for run in ours], [run.seconds for run in curl]
    row = {
        "Work": f"Uploading 2 GiB, {network(rtt_ms)}",
        "pvepipe": spread(times),
        "Compared with": f"`curl`: {spread(curl_times)}",
        "Target": at_most(median(times) / median(curl_times), 1.1),
    }
    return row, max(run.peak_mib for run in ours)
