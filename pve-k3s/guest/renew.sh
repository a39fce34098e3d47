# shellcheck shell=sh disable=SC2154
# renew UNIT RESTART DIGEST:PATH...: puts a member's staged files in place.
#
# RESTART is `never`, `always`, or `if-changed`: a run that races with this one must not restart k3s a second time.
unit=$1 restart=$2
shift 2

take_lock
if [ "$restart" = always ] || { [ "$restart" = if-changed ] && would_change "$@"; }; then
    : >"$restart_due"
fi
put_in_place "$@"
[ "$restart" != never ] && [ -e "$restart_due" ] || exit 0

# Stopped first, so that nobody takes the old process's health for the new one's.
systemctl stop "$unit"
systemctl start --no-block "$unit"
rm -f "$restart_due"
