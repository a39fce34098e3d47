def template($vmid; settings): {node: "pve1", $vmid, config: ({
    template: 1, name: "template-\($vmid)", memory: 1024, scsihw: "virtio-scsi-pci", boot: "order=scsi0",
    scsi0: "local-lvm:base-\($vmid)-disk-0,size=3G", ide2: "local-lvm:vm-\($vmid)-cloudinit,media=cdrom",
    net0: "virtio=BC:24:11:00:\($vmid / 100):00,bridge=vmbr0"
} + settings)};

{vms: [
    template(9000; {}),
    template(9100; {ciuser: "deployer", sshkeys: ($key | @uri), nameserver: "10.0.0.53", searchdomain: "lab.rig.test"})
]}
