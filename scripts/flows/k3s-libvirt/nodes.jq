# One record for each node. A card without a bridge goes on the NAT network, which is made to fit its address.
include "_common/records";
include "_k3s/nodes";

.dns_server //= .network_gateway
| nodes
| node_record * {
    image: image, cpu: "host", on_boot: .autostart,
    disks: [
      {interface: "virtio0", size_gib: .os_disk_gib, from_image: true, discard: true},
      (select(.data_disk_gib > 0) | {interface: "virtio1", size_gib: .data_disk_gib, discard: true, mount: longhorn_mount})
    ],
    cloud_init: {delivery: "iso"}
  }
| without_nulls
