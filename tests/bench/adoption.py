"""Lets the bpg provider make three k3s nodes, and takes them over with the steps of docs/opentofu.md."""

from jobs import KEY
from simulator import Cluster, Json, Lab, Run
from table import Row
from with_tofu import Tofu, Workspace

# Nothing here is timed.
TIME_SCALE = 0.05
NODE, TAG = "proxmox", "pvepipe-k3s-dev"
REMOVED = """
removed {
  from = proxmox_virtual_environment_vm.node
  lifecycle { destroy = false }
}
"""


def require(holds: bool, claim: str, found: object) -> Row:
    if not holds:
        raise SystemExit(f"bench: adoption: expected that {claim}, but found {found}")
    return {"Check": claim[0].upper() + claim[1:], "Result": "passed"}


def configs(cluster: Cluster) -> dict[int, Json]:
    vmids = sorted(vm["vmid"] for vm in cluster.get(f"/nodes/{NODE}/qemu"))
    return {vmid: cluster.get(f"/nodes/{NODE}/qemu/{vmid}/config") for vmid in vmids}


def is_only_marked(before: Json, after: Json) -> bool:
    notes, _, mark = after["description"].rstrip().rpartition("\n")
    changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    return (
        changed == {"description", "tags", "digest"}
        and notes.rstrip() == before["description"].rstrip()
        and mark.startswith("pvepipe:")
        and sorted(after["tags"].split(";")) == sorted([*before["tags"].split(";"), TAG])
    )


def written(run: Run) -> list[tuple[str, list[str]]]:
    return sorted((request["path"], sorted(request["params"])) for request in run.writes)


def forget_the_vms(workspace: Workspace) -> Run:
    """The VMs' resource is the last in its file. Without it, OpenTofu must have nothing left to do."""
    path = workspace.folder / "main.tf"
    path.write_text(path.read_text().partition('resource "proxmox_virtual_environment_vm"')[0] + REMOVED)
    run = workspace.run("apply", "-auto-approve")
    workspace.run("plan", "-detailed-exitcode")
    return run


def check(lab: Lab, tofu: Tofu) -> list[Row]:
    with lab.cluster({}, 0, TIME_SCALE) as cluster:
        workspace = Workspace(tofu, cluster, "k3s-module", {"ssh_authorized_key": KEY})

        def pvepipe(*words: str) -> Run:
            """Any exit status but 0 stops the benchmark."""
            variables = ["-var-file", str(workspace.folder / "terraform.tfvars.json"), "-var", "baseline=none"]
            return cluster.time(["pvepipe", "k3s", *words, *variables])

        workspace.run("apply", "-auto-approve")
        before = configs(cluster)
        plan, adopt = pvepipe("plan", "-adopt"), pvepipe("apply", "-adopt")
        after = configs(cluster)
        later = written(pvepipe("status")) + written(pvepipe("apply"))
        let_go = written(forget_the_vms(workspace)) + written(pvepipe("status"))
    marks = [(f"/nodes/{NODE}/qemu/{vmid}/config", ["description", "digest", "tags"]) for vmid in before]
    vms = cluster.dump()["vms"].values()
    states = [(vm["running"], vm["boots"], vm["pending"]) for vm in vms if vm["node"] == NODE]
    is_kept = before.keys() == after.keys() and all(is_only_marked(before[vmid], after[vmid]) for vmid in before)
    return [
        require(not plan.writes, "`plan -adopt` writes nothing", written(plan)),
        require(written(adopt) == marks, "`apply -adopt` writes once to each VM: notes and tags", written(adopt)),
        require(is_kept, "each config gains the mark and the tag, and nothing else", (before, after)),
        require(states == [(True, 1, {})] * 3, "no VM restarts, and none has a pending change", states),
        require(not later, "`status` then exits 0, and `apply` writes nothing", later),
        require(not let_go, "OpenTofu lets go of them without a write", let_go),
    ]
