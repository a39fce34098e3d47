# shellcheck shell=bash disable=SC2154 # The settings are the guest's.
# A release is a folder with `commit`, and in `bin` the files that it has for /usr/local/bin.
# Each function may be cut off anywhere, and run again.
installed=/var/lib/pvepipe/qfence.commit
# Built, and not yet swapped in.
next=/var/lib/pvepipe/qfence.next
# What ran before, until the new release has proved healthy.
previous=/var/lib/pvepipe/qfence.previous
log=/var/log/qfence-upgrade.log

inspect() {
    need_settings
    need_service
    systemctl cat "$service.service" | grep -E "^ExecStart=[-@:+!]*/usr/local/bin/$service( |\$)" >/dev/null ||
        refuse "its unit does not run /usr/local/bin/$service, so there is no program to swap" "replace the VM"
}

# A build outlives the SSH connection that began it.
take_turn() {
    exec 9>/run/qfence-first-boot.lock
    flock --timeout 7200 9 || refuse "another build has not finished in two hours" "see $log on the VM"
}

# build URL REF PRIVATE
build() {
    take_turn
    echo "== $2" >>"$log"
    next=$next unshare --mount nice bash -c "$(declare -f build_aside); build_aside \"\$@\"" \
        upgrade "$first_boot" "$@" </dev/null >>"$log" 2>&1 9>&- ||
        refuse "$(tail -n 20 "$log")" "the running program was not touched; the whole log is $log"
    if [[ -d $next ]]; then echo "built $(<"$next/commit")"; else echo "has $(<"$installed") already"; fi
}

# build_aside FOLDER URL REF PRIVATE: the first boot's own build, to which /usr/local/bin is a copy of that folder.
# shellcheck disable=SC2034 # The first boot's functions read them.
build_aside() {
    local commit file
    # shellcheck source=/dev/null
    . "$1/voter.sh"
    repo_url=$2 repo_ref=$3 repo_private=$4
    # Where memory runs out, the build is to go, and not the voter.
    echo 1000 >/proc/self/oom_score_adj
    rm -rf "$work" "$next.part"
    mkdir -p "$work/home" "$work/tmp" "$next.part"
    trap 'cd / && rm -rf "$work" "$bundle" "$next.part"' EXIT
    unset GOROOT GOPATH GOCACHE GOMODCACHE "${!XDG_@}"
    export HOME=$work/home TMPDIR=$work/tmp
    check_out
    commit=$(git rev-parse HEAD)
    [[ $commit == "$(cat "$next/commit" 2>/dev/null)" ]] || rm -rf "$next"
    [[ $commit != "$(<"$installed")" && ! -d $next ]] || return 0

    cp -a /usr/local/bin "$work/aside"
    mount --bind "$work/aside" /usr/local/bin
    if [[ -f $here/install-script ]]; then
        run_install_script
    else
        [[ $voter == witness ]] || build_console
        build_program
    fi
    umount --lazy /usr/local/bin
    mkdir "$next.part/bin"
    for file in "$work/aside"/*; do
        if [[ ${file##*/} == "$service" ]] || ! cmp -s "$file" "/usr/local/bin/${file##*/}"; then
            cp -a "$file" "$next.part/bin"
        fi
    done
    echo "$commit" >"$next.part/commit"
    sync
    mv "$next.part" "$next"
}

switch() {
    take_turn
    [[ -d $next ]] || { echo "has nothing to swap" && return; }
    ! systemctl is-active --quiet "$service" || need_the_others
    save_previous
    put_in_place "$next"
    discard "$next"
    restart
    echo "swapped, and $outcome"
}

# The build may have taken long, so the others are asked again at the last moment.
need_the_others() {
    local all peer address host reached=0 silent=''
    IFS=, read -ra all <<<"$peers"
    for peer in "${all[@]}"; do
        address=${peer#*=} host=${address%:*}
        [[ ${peer%%=*} != "$id" ]] || continue
        if answers "$host" "${address##*:}"; then reached=$((reached + 1)); else silent+=" $peer"; fi
    done
    [[ ! $silent ]] || ((reached > ${#all[@]} / 2)) ||
        refuse "a restart would break quorum, as it cannot reach$silent" "bring that voter back, then run this again"
}

# After a run that was cut off, what is there already is the last release that was healthy.
save_previous() {
    local file
    mkdir -p "$previous/bin"
    for file in "$next/bin"/*; do
        file=${file##*/}
        [[ -e $previous/bin/$file || ! -e /usr/local/bin/$file ]] || copy "/usr/local/bin/$file" "$previous/bin/$file"
    done
    [[ -e $previous/commit ]] || copy "$installed" "$previous/commit"
}

# put_in_place RELEASE. Until `restart` has run, the voter counts as having no commit.
put_in_place() {
    local file
    commit=$(<"$1/commit")
    echo swapping >"$installed"
    sync "$installed"
    for file in "$1/bin"/*; do copy "$file" "/usr/local/bin/${file##*/}"; done
}

restart() {
    systemctl daemon-reload
    if [[ ${keyring-} && ! -e $keyring ]]; then
        outcome="waits for the keyring"
    else
        stay_up restart
        outcome="restarted $service"
    fi
    echo "$commit" >"$installed"
}

# keep REF
keep() {
    take_turn
    discard "$previous"
    # A first boot that is run again by hand reads it.
    { grep -v ^repo_ref= "$first_boot/settings" && printf 'repo_ref=%q\n' "$1"; } >"$first_boot/settings.new"
    chmod --reference="$first_boot/settings" "$first_boot/settings.new"
    sync
    mv "$first_boot/settings.new" "$first_boot/settings"
    echo "keeps $(<"$installed")"
}

undo() {
    take_turn
    [[ -e $previous/commit ]] || { discard "$previous" && echo "is as it was" && return; }
    journalctl --no-pager --lines 20 --unit "$service" >>"$log" 2>&1 || true
    put_in_place "$previous"
    restart
    discard "$previous"
    echo "went back to $commit, and $outcome; $log has the last words of the other"
}

# copy FROM TO: nobody sees half a file, and a program that runs keeps its own.
copy() {
    local new=${2%/*}/.${2##*/}.new
    rm -rf "$new"
    cp -a "$1" "$new"
    sync
    mv -T "$new" "$2"
}

# Half a release must never be taken for one.
discard() {
    rm -rf "$1.gone"
    [[ ! -e $1 ]] || mv "$1" "$1.gone"
    rm -rf "$1.gone"
}
