# Each file is a host of its own, so that images and seeds all travel at once.
- name: Put images and seeds on their storages
  hosts: files
  tasks:
    - name: Download or upload the file
      community.proxmox.proxmox_template:
        node: "{{ node }}"
        storage: local
        content_type: "{{ content }}"
        url: "{{ url | default(omit) }}"
        src: "{{ src | default(omit) }}"
        timeout: 600
      register: put
      # The module polls an upload's task on `node`, but it runs where the API is served. A start needs the whole file.
      failed_when: put is failed and 'no such task' not in put.msg
