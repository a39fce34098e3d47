"""Ansible as a contender: the job's records become an inventory."""

import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

import seeds
from jobs import FIRST_VMID, Job
from simulator import HERE, Cluster, Json, Lab, Run


def play(cluster: Cluster, job: Job) -> Run:
    """The inventory and the seed ISOs are made before the clock starts, which pvepipe's are not."""
    inventory = cluster.lab.write("inventory.json", json.dumps(hosts(cluster.lab, job)))
    user, token = cluster.env["PROXMOX_VE_API_TOKEN"].split("!")
    env = {
        "ANSIBLE_CONFIG": str(HERE / "ansible/ansible.cfg"),
        "PROXMOX_HOST": "127.0.0.1",
        "PROXMOX_PORT": str(urlsplit(cluster.env["PROXMOX_VE_ENDPOINT"]).port),
        "PROXMOX_USER": user,
        "PROXMOX_TOKEN_ID": token.split("=")[0],
        "PROXMOX_TOKEN_SECRET": token.split("=")[1],
        "PROXMOX_CA_PATH": cluster.env["PVE_SIM_CA_FILE"],
        "PROXMOX_API_TIMEOUT": "60",
    }
    playbook = HERE / "ansible" / ("from-image.yml" if "image" in job.records[0] else "from-template.yml")
    command = [str(Path(sys.executable).with_name("ansible-playbook")), "-i", inventory, str(playbook)]
    return cluster.time(command, env=env)


def hosts(lab: Lab, job: Job) -> Json:
    vms: Json = {}
    files: Json = {}
    for vmid, record in enumerate(job.records, FIRST_VMID):
        name, node, nic, cloud_init = record["name"], record["node"], record["nics"][0], record["cloud_init"]
        vms[name] = vm = {
            "vmid": vmid,
            "node": node,
            "cores": record["cores"],
            "memory": record["memory_mib"],
            "root_gib": record["disks"][0]["size_gib"],
            "ipconfig": f"ip={nic['address']},gw={nic['gateway']}",
        }
        if "image" in record:
            url = record["image"]["url"]
            files[f"image-on-{node}"] = {"node": node, "content": "import", "url": url}
            disks = {disk["interface"]: drive(disk, url) for disk in record["disks"]}
            vm |= {"cpu": record["cpu"], "vm_tags": record["tags"], "disks": disks}
        else:
            vm |= {"template": record["template"], "template_node": job.template_nodes[record["template"]]}
        if "rendered" in cloud_init:
            iso = seeds.pack(record, lab.folder)
            files[iso.name] = {"node": node, "content": "iso", "src": str(iso)}
            vm["seed"] = f"local:iso/{iso.name}"
        else:
            vm |= {"ciuser": cloud_init["user"], "sshkeys": "\n".join(cloud_init["ssh_keys"])}
    groups = {"vms": {"hosts": vms}, "files": {"hosts": files}}
    return {"all": {"vars": {"ansible_python_interpreter": sys.executable}, "children": groups}}


def drive(disk: Json, url: str) -> str:
    size = f"0,import-from=local:import/{url.rsplit('/')[-1]}" if disk.get("from_image") else disk["size_gib"]
    options = {
        "discard": "on" if disk.get("discard") else None,
        "cache": disk.get("cache"),
        "iothread": int(disk["iothread"]) if "iothread" in disk else None,
        "serial": disk.get("mount", {}).get("label"),
    }
    return ",".join([f"{disk['storage']}:{size}", *(f"{k}={v}" for k, v in options.items() if v is not None)])
