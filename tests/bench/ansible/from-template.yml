- name: Files
  ansible.builtin.import_playbook: files.yml

- name: Make VMs from a template
  hosts: vms
  module_defaults:
    community.proxmox.proxmox_kvm:
      vmid: "{{ vmid }}"
      name: "{{ inventory_hostname }}"
      node: "{{ node }}"
      timeout: 600
  tasks:
    - name: Clone
      community.proxmox.proxmox_kvm:
        clone: "{{ template }}"
        vmid: "{{ template }}"
        newid: "{{ vmid }}"
        node: "{{ template_node }}"
      register: cloned

    - name: Move to its node
      community.proxmox.proxmox_kvm:
        migrate: true
      when: cloned is changed and node != template_node

    # The module does not take `delete` together with `update`.
    - name: Remove the cloud-init drive that the seed replaces
      community.proxmox.proxmox_kvm:
        delete: ide2
      when: cloned is changed and seed is defined

    - name: Write the settings, with the seed if the VM is new
      community.proxmox.proxmox_kvm:
        update: true
        update_unsafe: "{{ cloned is changed }}"
        cores: "{{ cores }}"
        memory: "{{ memory }}"
        onboot: true
        ipconfig: { ipconfig0: "{{ ipconfig }}" }
        ciuser: "{{ ciuser | default(omit) }}"
        sshkeys: "{{ sshkeys | default(omit) }}"
        scsi: "{{ {'scsi30': seed ~ ',media=cdrom'} if seed is defined else omit }}"

    - name: Grow the root disk
      community.proxmox.proxmox_disk:
        vmid: "{{ vmid }}"
        disk: scsi0
        size: "{{ root_gib }}G"
        state: resized

    - name: Start
      community.proxmox.proxmox_kvm:
        state: started
