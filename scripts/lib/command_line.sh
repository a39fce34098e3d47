# shellcheck shell=bash
# The verbs and the options that every flow has. The parser, the help, the manual page and the completions all read them here.

# each_verb COMMAND: runs COMMAND NAME OPERAND HELP EXAMPLE for each verb. The example is what follows the verb.
each_verb() {
  "$1" records ''          'check the variables and print the records (offline)'            '| jq .name'
  "$1" plan    ''          'show what apply would do'                                       '-detailed-exitcode'
  "$1" apply   ''          'create and change VMs; never deletes, shrinks or reboots'       '-save stages'
  "$1" output  '[NAME]'    "print the flow's outputs, or one (offline)"                     '>outputs.json'
  "$1" destroy ''          'destroy the VMs that the variables name, after asking'          '-auto-approve'
  "$1" replace ''          'rebuild outdated VMs one at a time; lists the disks that it erases, and asks' '-health ./is-healthy'
  "$1" restart ''          'restart VMs with pending changes, one at a time, after asking'  '-health ./is-healthy'
  "$1" role    '[VERB...]' 'print the commands for a least-privilege token (offline); sync, prune, snapshot and rollback need more' '>role.sh'
  each_fleet_verb "$1"
}

# The same for the verbs in fleet.sh. A flow that has a verb of its own by one of these names keeps it.
each_fleet_verb() {
  "$1" status   ''                 'show what differs, and the verb that settles it; exits 2 if anything does' '>status.json'
  "$1" sync     ''                 "move, change and take off what differs, keeping every disk's contents, after asking" '-health ./is-healthy'
  "$1" prune    ''                 'remove what is ours, and that nothing names any more, after asking'        '-images'
  "$1" snapshot '[NAME]'           'take a snapshot of each VM'                                                '-list'
  "$1" rollback 'NAME'             'take the VMs back to a snapshot, after asking'                             'before-upgrade'
  "$1" ssh      'NAME [COMMAND...]' "log in to a VM, or run a command there"                                    'NAME uptime'
}

# each_option COMMAND: runs COMMAND NAME VALUE VERBS TAKER HELP for each option.
#
# An option without a VALUE is a switch. VERBS are those that take it, or none for all. TAKER is the function in options.sh
# that gets its name and its value. An option without HELP is not listed.
each_option() {
  local rolls='replace restart sync'
  local on_vms="records plan apply destroy status prune snapshot rollback $rolls"
  "$1" var               NAME=VALUE     ''                   add_assignment  'set a variable'
  "$1" var-file          FILE           ''                   add_assignment  'read variables from a file or a pipe, in HCL or JSON, or from a module block'
  "$1" module            NAME           ''                   add_assignment  'the module block to read, where a -var-file has several'
  "$1" target            '[STACK/]NAME' "$on_vms"            add_target      'only this VM, which replace and restart take even if up to date; may be repeated'
  "$1" auto-approve      ''             ''                   set_variable    'do not ask'
  "$1" detailed-exitcode ''             'plan'               set_variable    'exit 2 when there are changes, or a halted roll'
  "$1" adopt             ''             'plan apply'         set_adopt       'take over VMs that have the name but no mark'
  "$1" allow             CODE           'plan apply replace sync' add_allowed 'make a preflight error a warning'
  "$1" out               FILE           'plan'               set_plan_out    'save the plan, for apply -plan'
  "$1" plan              FILE           'apply'              set_saved_plan  'do exactly what a saved plan shows, or nothing'
  "$1" json              ''             'plan status output' set_variable    'print the records on a terminal too'
  "$1" images            ''             'prune'              set_variable    'also images of ours that no VM or template was built from'
  "$1" whole-stack       STACK          'prune status'       add_whole_stack "the records describe all of this stack, so its other VMs go"
  "$1" list              ''             'snapshot'           set_snapshot_list 'list the snapshots instead'
  "$1" delete            NAME           'snapshot'           set_snapshot_delete 'remove this snapshot instead'
  "$1" wait              ''             "plan apply $rolls"  set_variable    'wait over SSH for each boot'
  "$1" before            CMD            "$rolls"             add_roll_option 'run before each VM has its turn'
  "$1" after             CMD            "$rolls"             add_roll_option 'run after its turn, when it is up'
  "$1" health            CMD            "$rolls"             set_health      'exits 0 when a VM is healthy; required for more than one VM'
  "$1" health-timeout    SECS           "$rolls"             add_roll_option 'how long a VM may take to become healthy'
  "$1" again             ''             "$rolls"             add_roll_switch 'start over with the VM at which the last run halted, instead of resuming it'
  "$1" raw               ''             'output'             set_variable    'print the value as bare text'
  "$1" parallelism       N              ''                   set_parallelism 'work on at most N VMs at once in each stage'
  "$1" save              DIR            ''                   set_save_dir    "keep each stage's output, and print the command that reruns it"
  "$1" no-color          ''             ''                   set_no_color    'no colour, as with NO_COLOR'
  "$1" v                 ''             ''                   set_verbose     'show each API call'
  "$1" verbose           ''             ''                   set_verbose     ''
  "$1" q                 ''             ''                   set_quiet       'show only errors'
  "$1" quiet             ''             ''                   set_quiet       ''
  "$1" h                 ''             ''                   set_help        ''
  "$1" help              ''             ''                   set_help        ''
  # This is typed out of habit, and true already: no variable is ever asked for.
  "$1" input             ''             ''                   true            ''
}

add_shared_verb() {
  shared_verbs+=${shared_verbs:+ }$1
}

shared_verbs=''
each_verb add_shared_verb

# find_option NAME: sets $option_value, $option_verbs and $option_taker from its row, and fails if it has none.
find_option() {
  local wanted_option=$1
  option_taker=''
  each_option keep_wanted_option
  [[ -n $option_taker ]]
}

# shellcheck disable=SC2034
keep_wanted_option() {
  [[ $1 != "$wanted_option" ]] || option_value=$2 option_verbs=$3 option_taker=$4
}

# is_for_verb VERBS: whether an option with these VERBS has a meaning for the verb that was given.
# shellcheck disable=SC2154
is_for_verb() {
  [[ -z $1 || " $1 " == *" $verb "* ]]
}
