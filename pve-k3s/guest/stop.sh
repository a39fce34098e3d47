# shellcheck shell=sh disable=SC2154
# stop: stops k3s for good. If it started again after its Node was deleted, it would join or found anew.
take_lock
for unit in k3s k3s-agent; do
    [ ! -e "/etc/systemd/system/$unit.service" ] || systemctl --quiet disable --now "$unit"
done
