# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR source=../_qfence/flow.sh
. "$flows/_qfence/flow.sh"

outputs() {
  qfence_outputs 'del(.site_addresses)'
}

# The keyring never reaches the witness.
unset -f verb_keyring
