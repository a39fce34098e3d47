# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR source=../_qfence/flow.sh
. "$flows/_qfence/flow.sh"

owns_stack=1

outputs() {
  qfence_outputs .
}
