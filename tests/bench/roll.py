"""The row that restarts a fleet one VM at a time, to show whether a VM's turn grows with the fleet."""

import json
from statistics import median

import jobs
from simulator import Lab, Run
from table import Row, at_most, spread

# Proxmox's own work is the same for each VM, so in real time it would hide the growth, and take minutes.
TIME_SCALE = 0.05
# pvepipe's pause after a stop waits for Proxmox, so it is scaled too.
ENV = {"PVEPIPE_STOP_PAUSE": f"{3 * TIME_SCALE:g}"}
HEALTH = "sleep 0.2"
FEW, MANY = 4, 32
GROWTH = 1.5


def restart(lab: Lab, vms: int) -> Run:
    job = jobs.fleet(lab, vms, 4, 0)
    larger = lab.write("larger.json", json.dumps([record | {"memory_mib": 2048} for record in job.records]))
    with lab.cluster(job.cluster, 0, TIME_SCALE) as cluster:
        cluster.time(job.command("apply"))
        cluster.time(["pvepipe", "vms", "apply", larger])
        run = cluster.time(["pvepipe", "vms", "restart", "-auto-approve", "-health", HEALTH, larger], env=ENV)
    states = [(vm["boots"], vm["config"]["memory"]) for vm in cluster.dump()["vms"].values() if vm["running"]]
    if states != [(2, "2048")] * vms:
        raise SystemExit(f"bench: the roll did not restart each VM once, with its new memory: {states}")
    return run


def measure(lab: Lab, repeats: int) -> tuple[list[Row], float]:
    """Also gives the peak of memory, in MiB."""
    runs = {vms: [restart(lab, vms) for _ in range(repeats)] for vms in [FEW, MANY]}
    per_vm = {vms: [run.seconds / vms for run in runs[vms]] for vms in runs}
    rows = [
        {
            "VMs": str(vms),
            "Calls per VM": str(round(median(len(run.requests) for run in runs[vms]) / vms)),
            "Time per VM": spread(per_vm[vms]),
        }
        for vms in runs
    ]
    rows[-1][f"Over that at {FEW}"] = at_most(median(per_vm[MANY]) / median(per_vm[FEW]), GROWTH)
    return rows, max(run.peak_mib for run in runs[MANY])
