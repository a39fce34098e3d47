# shellcheck shell=bash disable=SC2154 # The settings are the guest's.
need_settings
installed=/var/lib/pvepipe/qfence.commit

inspect() {
    [[ $repo_private == true ]] || [[ -s $installed ]] ||
        refuse "this VM was made without qfence_repo_private" "replace it"
    if [[ -s $installed ]] && systemctl is-enabled --quiet "$service"; then
        echo "has $(<"$installed")"
    else
        echo waiting
    fi
}

build() {
    local log=/var/log/qfence-first-boot.log
    "$first_boot/first-boot" >/dev/null 2>&1 || refuse "$(tail -n 20 "$log")" "the whole log is $log"
    rm -f "$bundle"
    echo "built $(<"$installed")"
}
