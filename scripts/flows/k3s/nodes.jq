# One record for each node. It names no description and no agent, so that an adopted VM keeps its own.
include "_common/problems";
include "_common/records";
include "_k3s/nodes";

def etcd_disk: {
  interface: "virtio2", storage: .etcd_ssd_datastore, size_gib: .etcd_disk_gib,
  discard: true, cache: "none", iothread: false,
  # Without nofail: a node that lost this disk must not quietly start etcd on its root disk.
  mount: mounted({path: "/var/lib/rancher/k3s/server/db", "label": "k3s-etcd", options: "defaults,noatime"}),
  wipe_on_replace: true,
  when_added: ("nothing mounts this disk over the live etcd database: replace the node, or stop k3s, copy the database"
    + " to the disk and then mount it at /var/lib/rancher/k3s/server/db, one node at a time")
};

# Without the baseline there is no ISO, and Proxmox's own drive goes beside the disks.
def seed:
  if .baseline == "none" then {storage: .datastore}
  elif .seed_datastore or .keep_seed then {storage: .seed_datastore, keep: (.keep_seed // null)}
  else null end;

refuse(rename_problems(node_names))
| nodes
| node_record * sync_fields(.name) * {
    node: .proxmox_node, pci, image: image, cpu: .cpu_type, on_boot: true,
    tags: (["k3s", .stack] | unique),
    options: {ostype: "l26", serial0: "socket"},
    disks: [
      {interface: "virtio0", storage: .datastore, size_gib: .os_disk_gib, from_image: true, discard: true},
      (select(.data_disk_gib > 0)
       | {interface: "virtio1", storage: .datastore, size_gib: .data_disk_gib, discard: true, mount: longhorn_mount}),
      (select(.etcd_disk_gib > 0) | etcd_disk)
    ],
    boot_order: ["virtio0"],
    nics: ([node_record.nics[0] + {vlan}] + .extra_nics),
    cloud_init: {seed: seed}
  }
| without_nulls
