"""OpenTofu with the bpg provider as a contender: the job's records become the variables of a configuration."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import seeds
from jobs import FIRST_VMID, Job
from simulator import HERE, Cluster, Json, Run


@dataclass
class Tofu:
    program: Path
    provider: Path


class Workspace:
    """A configuration from `tofu/` and its state, for one cluster."""

    def __init__(self, tofu: Tofu, cluster: Cluster, configuration: str, variables: Json) -> None:
        self.tofu, self.cluster, self.folder = tofu, cluster, cluster.folder / "tofu"
        shutil.copytree(HERE / "tofu" / configuration, self.folder)
        (self.folder / "terraform.tfvars.json").write_text(json.dumps(variables))
        plugins, settings = self.folder / "plugins", self.folder / "tofurc"
        plugins.mkdir()
        (plugins / "terraform-provider-proxmox").symlink_to(tofu.provider)
        # With no other way of installing a provider, no registry is ever asked, and there is nothing to `init`.
        override = f'"bpg/proxmox" = {json.dumps(str(plugins))}'
        settings.write_text(f"provider_installation {{\n  dev_overrides {{\n    {override}\n  }}\n}}\n")
        self.env = {"TF_CLI_CONFIG_FILE": str(settings), "SSL_CERT_FILE": cluster.env["PVE_SIM_CA_FILE"]}

    def run(self, *arguments: str) -> Run:
        return self.cluster.time([str(self.tofu.program), f"-chdir={self.folder}", *arguments], env=self.env)


def workspace(tofu: Tofu, cluster: Cluster, job: Job) -> Workspace:
    """The seed ISOs are made before the clock starts, which pvepipe's are not."""
    vms = {record["name"]: vm(cluster, job, vmid, record) for vmid, record in enumerate(job.records, FIRST_VMID)}
    if image := job.records[0].get("image"):
        return Workspace(tofu, cluster, "from-image", {"vms": vms, "image_url": image["url"]})
    return Workspace(tofu, cluster, "from-template", {"vms": vms})


def vm(cluster: Cluster, job: Job, vmid: int, record: Json) -> Json:
    nic, cloud_init = record["nics"][0], record["cloud_init"]
    values = {"vmid": vmid, "node": record["node"], "cores": record["cores"], "memory": record["memory_mib"]}
    if "image" in record:
        disks = [disk | {"serial": disk.get("mount", {}).get("label")} for disk in record["disks"]]
        values |= {"cpu": record["cpu"], "tags": record["tags"], "disks": disks}
    else:
        template, root_gib = record["template"], record["disks"][0]["size_gib"]
        values |= {"template": template, "template_node": job.template_nodes[template], "root_gib": root_gib}
    if "rendered" in cloud_init:
        return values | {"seed": str(seeds.pack(record, cluster.lab.folder))}
    return values | {"native": nic | {"user": cloud_init["user"], "keys": cloud_init["ssh_keys"]}}
