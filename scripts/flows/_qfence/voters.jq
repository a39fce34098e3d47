# An entry of qfence-peers becomes a record that is only good for reaching its guest.
{
  name,
  ssh_endpoint: (.ssh_endpoint // .ip),
  cloud_init: {user: .variables.login_user, qfence: {voter, id, peers}},
  meta: {made_elsewhere: (.create | not)}
}
