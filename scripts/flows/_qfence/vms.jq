# An entry of qfence-peers becomes a record. Defaults are left out, so that all three flows say the same.
include "_common/problems";
include "_common/records";

def given: with_entries(select(.value | IN(null, false, "", [], {}) | not));

# A VM that goes by another name may take a voter's. One voter must not become another.
def renaming_problems:
  (.peers | split(",") | map("qfence-" + split("=")[0])) as $names
  | .variables
  | rename_problems($names),
    (.renamed // {} | to_entries[] | select(.key | startswith("qfence-"))
     | "renamed cannot make \(.key) into \(.value): a voter's name is its raft identity, which its own state and every"
       + " other voter's peer list hold. Keep the id; a new one takes a new VM, and a replace of the others");

refuse(renaming_problems)
| select(.create)
| .variables as $v
| (.voter == "site") as $site
| (if $site then "witness_" else "site_" end) as $other_voter
| {
    name,
    stack: $v.stack,
    node,
    template: $v.template_vm_id,
    clone: ({storage: $v.datastore} | given),
    cores: $v.cores,
    memory_mib: $v.memory_mib,
    on_boot: true,
    disks: [{interface: $v.disk_interface, size_gib: $v.disk_gib} | given],
    nics: [{bridge: $v.bridge, address, gateway: $v.gateway} | given],
    ssh_endpoint,
    cloud_init: ({
      user: $v.login_user,
      ssh_keys: $v.ssh_authorized_keys,
      dns_servers: ($v.dns_servers // [$v.gateway]),
      seed: ({storage: $v.seed_datastore, keep: $v.keep_seed} | given),
      qfence: ({
        voter,
        id,
        peers,
        bind,
        bootstrap: ($v.raft_bootstrap or $v.witness_bootstrap),
        repo: ({url: $v.qfence_repo_url, ref: $v.qfence_repo_ref, private: $v.qfence_repo_private} | given),
        mirrors: ({go: $v.go_mirror, go_proxy: $v.go_proxy}
          + if $site then {node: $v.node_mirror, npm: $v.npm_registry} else {} end | given),
        assumptions: ($v.qfence_assumptions // {} | with_entries(select(.key | startswith($other_voter) | not))),
        env: (if $site then $v.site_env else $v.witness_env end),
        install_script: $v.install_script
      } | given)
    } | given)
  } + (.name as $name | $v | sync_fields($name))
| given
