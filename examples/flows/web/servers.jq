(.servers | to_entries[]) as $server
| {
    name: $server.key, stack, node, template,
    nics: [{address: $server.value, gateway}],
    cloud_init: {user_data: "#cloud-config\npackages: [nginx]\n"}
  }
