# The outputs of all three flows, from [the entries of qfence-peers, the flow's records].
include "_common/hosts";

def only($voter): map(select(.cloud_init.qfence.voter == $voter));

. as [$entries, $records]
| {
    site_addresses: ($entries | map(select(.voter == "site").peer)),
    witness_peer: ($entries[] | select(.voter == "witness").peer),
    raft_peers: $entries[0].peers,
    ansible_inventory: ($records
      | {sites: only("site"), witness: only("witness")}
      | with_entries(select(.value != []))
      | ansible_inventory),
    ssh_config: ($records | ssh_config)
  }
