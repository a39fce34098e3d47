- name: Files
  ansible.builtin.import_playbook: files.yml

- name: Make VMs from a cloud image
  hosts: vms
  module_defaults:
    community.proxmox.proxmox_kvm:
      vmid: "{{ vmid }}"
      name: "{{ inventory_hostname }}"
      node: "{{ node }}"
      cores: "{{ cores }}"
      memory: "{{ memory }}"
      cpu: "{{ cpu }}"
      onboot: true
      tags: "{{ vm_tags }}"
      timeout: 600
  tasks:
    - name: Create the VM with all its disks in one call
      community.proxmox.proxmox_kvm:
        ostype: l26
        scsihw: virtio-scsi-pci
        serial: { serial0: socket }
        net: { net0: "virtio,bridge=vmbr0" }
        ipconfig: { ipconfig0: "{{ ipconfig }}" }
        virtio: "{{ disks }}"
        scsi: { scsi30: "{{ seed }},media=cdrom" }
        boot: order=virtio0
      register: created

    - name: Keep the settings of a VM that was there already
      community.proxmox.proxmox_kvm:
        update: true
      when: created is not changed

    - name: Grow the root disk
      community.proxmox.proxmox_disk:
        vmid: "{{ vmid }}"
        disk: virtio0
        size: "{{ root_gib }}G"
        state: resized

    - name: Start
      community.proxmox.proxmox_kvm:
        state: started
