# shellcheck shell=bash disable=SC2154 # the settings come from common.sh
# The first boot that sites and the witness share. Each step leaves alone what an earlier run, or the owner, has made.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/common.sh"
# shellcheck source=toolchains.sh
source "$here/toolchains.sh"
# shellcheck source=build.sh
source "$here/build.sh"

log=/var/log/qfence-first-boot.log
installed=/var/lib/pvepipe/qfence.commit

prepare() {
    getent group "$user" >/dev/null || groupadd --system "$user"
    getent passwd "$user" >/dev/null ||
        useradd --system --gid "$user" --home-dir "$data_dir" --no-create-home --shell /usr/sbin/nologin "$user"
    [[ -d $data_dir ]] || install -d -m 0750 -o "$user" -g "$user" "$data_dir"
    mkdir -p "/etc/$service" "${installed%/*}"
    # `pvepipe tls` adds lines to it.
    [[ -s $env_file ]] || install -D -m 0640 -g "$user" "$here/env" "$env_file"
}

has_unit() { systemctl cat "$service.service" >/dev/null 2>&1; }

write_unit() {
    cat >"/etc/systemd/system/$service.service" <<UNIT
[Unit]
Description=qfence $voter, a raft voter
Wants=network-online.target
After=network-online.target
${keyring:+ConditionPathExists=$keyring}

[Service]
Type=exec
User=$user
EnvironmentFile=$env_file
WorkingDirectory=$data_dir
ExecStart=/usr/local/bin/$service
Restart=on-failure
RestartSec=5
NoNewPrivileges=yes
PrivateTmp=yes

[Install]
WantedBy=multi-user.target
UNIT
}

start_service() {
    # A program that rejects its settings ends at once, but only after systemd has called it started.
    if ! { systemctl start "$service" && sleep 3 && systemctl is-active --quiet "$service"; }; then
        journalctl --no-pager --lines 20 --unit "$service" || true
        die "$service does not stay up: compare $env_file with what qfence expects"
    fi
    say "$service is running"
}

steps() {
    trap 'say "error: stopped at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND"' ERR
    prepare
    if [[ ! -s $installed ]]; then
        install_tools
        if [[ $repo_private == true && ! -f $bundle ]]; then
            say "the repository is private: waiting for 'pvepipe FLOW source' to bring it"
            return
        fi
        (build_and_install)
    fi
    has_unit || write_unit
    systemctl daemon-reload
    systemctl enable --quiet "$service"
    launch
}

# Runs the steps with the caller's `build` and `launch`, one run at a time.
first_boot() {
    cd / || return
    exec 9>/run/qfence-first-boot.lock
    flock --timeout 7200 9 || die "another run has not finished in two hours"
    trap '(($? == 0)) || say "the first boot failed: read $log, mend the cause, and run $0 again"' EXIT
    steps 9>&- </dev/null 2>&1 | tee --output-error=warn-nopipe --append "$log"
}
