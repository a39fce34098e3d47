# shellcheck shell=bash disable=SC2154,SC2016 # `in-chroot` sets the variables, and the guest expands its own commands.
# The end of `in-chroot`: the upgrade step, whose ssh leads into $root. Here a program is a script that says its commit.

printf '%s\n' '#!/usr/bin/env bash' 'exec chroot "$root" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin bash -c "${!#}"' >bin/ssh
export root
script='printf "#!/bin/sh\necho %s\n" "$(git rev-parse HEAD)" >"/usr/local/bin/$QFENCE_SERVICE"
chmod +x "/usr/local/bin/$QFENCE_SERVICE"
git rev-parse HEAD >/usr/local/bin/helper
echo built >>/builds
[ ! -e /fail-to-build ]'

# step try|keep|undo REF [FLOW_OPTION...]
step() {
    pvepipe qfence records -q -target qfence-witness -var "qfence_repo_ref=$2" "${@:3}" |
        { pvepipe upgrade "$1" >/dev/null; } 2>&1
}

# runs WHAT REF: the program, the file beside it and the guest's note all are that ref's.
runs() {
    local commit
    commit=$(commit_of "$2")
    rig_is "$1" "$commit $commit $commit" "$(inside 'qfence-witness; cat /usr/local/bin/helper /var/lib/pvepipe/qfence.commit' | xargs)"
}

count() { inside "grep -c $1 $2"; }

new_guest witness -var qfence_repo_ref=v1 -var "install_script=$script"
succeeds "a witness to upgrade"
fails "a ref that is not there" "has no branch, tag or commit absent" step try absent
touch "$root/fail-to-build"
fails "a build that fails after it has installed" "the running program was not touched" step try v2
rm "$root/fail-to-build"
rig_has "leaves nothing to undo" "is as it was" "$(step undo v2)"
runs "and the program as it was" v1

fails "no swap while the others are down" "a restart would break quorum" step try v2
for address in 10.0.0.1 10.0.0.2; do
    runs "not before both answer" v1
    fails "it names the one that does not" "$address:7000" step try v2
    ip address add "$address/32" dev lo
    python3 -m http.server --bind "$address" --directory "$mirrors/www/npm" 7000 2>/dev/null >&2 &
done
both_listen() { [ "$(ss -Hltn 'sport = 7000' | wc -l)" = 2 ]; }
rig_until 120 "the other voters' ports" both_listen
step try v2 >&2
runs "the swap" v2
rig_is "took the build that was waiting" 3 "$(count built /builds)"
step undo v2 >&2
runs "undo" v1

echo 'kill -9 $PPID' >"$root/on-restart"
fails "a swap that is cut off" "" step try v2
rm "$root/on-restart"
step try main >&2
runs "is mended by a try of another ref" main
step undo main >&2
runs "whose undo goes back to the last that was kept" v1

step try "$hostile_ref" >&2 && step keep "$hostile_ref" >&2 && step undo "$hostile_ref" >&2
runs "after keep, there is no way back" "$hostile_ref"
rig_is "the settings have the ref byte for byte" "$hostile_ref" \
    "$(inside '. /usr/local/lib/pvepipe/qfence/settings; echo "$repo_ref"; find / -maxdepth 1 -name pwned')"
restarts=$(count ^restart /systemctl.log)
rig_has "the same commit again" "already" "$(step try "$(commit_of "$hostile_ref")")"
rig_is "restarts nothing" "$restarts" "$(count ^restart /systemctl.log)"

export GIT_CONFIG_GLOBAL=$rig_dir/gitconfig
git config --global credential.helper "!echo username=${git_login%:*}; echo password=${git_login#*:}; :"
step try v2 -var qfence_repo_private=true -var "qfence_repo_url=$mirror/private/qfence.git" >&2 && step keep v2 >&2
runs "a private repository" v2
rig_is "nothing else is left" /var/lib/pvepipe/qfence.commit \
    "$(inside "$find_leftovers; ls -d /var/lib/pvepipe/qfence*; find /usr/local/bin -name '.*'")"

sed -i 's|^ExecStart=.*|ExecStart=/opt/qfence/witness|' "$root/etc/systemd/system/qfence-witness.service"
fails "a unit that runs another program" "there is no program to swap" step try main
