# shellcheck shell=bash disable=SC2154 # The settings are the guest's.
need_settings
live=/etc/$service/tls
staged=/etc/$service/tls.new
# There from the first change until the restart, so that a run that died between them is finished by the next.
restart_due=/run/$service.tls-restart

inspect() {
    need_service
}

# Reads three lines of base64.
receive() {
    local file line
    rm -rf "$staged"
    mkdir "$staged"
    for file in ca.crt voter.crt voter.key; do
        if ! read -r line || [[ ! $line ]]; then refuse "$file arrived cut short" "run this again"; fi
        printf '%s\n' "$line" | base64 --decode >"$staged/$file"
    done
    chown -R "$user:" "$staged"
}

switch() {
    {
        grep -vE "^($tls_ca_key|$tls_cert_key|$tls_key_key)=" "$env_file"
        printf '%s=%s\n' "$tls_ca_key" "$live/ca.crt" "$tls_cert_key" "$live/voter.crt" "$tls_key_key" "$live/voter.key"
    } >"$env_file.new"
    if ! cmp -s "$env_file" "$env_file.new" || ! diff -rq "$staged" "$live" >/dev/null 2>&1; then
        touch "$restart_due"
        install -d -m 0700 -o "$user" -g "$user" "$live"
        chown --reference="$env_file" "$env_file.new"
        chmod --reference="$env_file" "$env_file.new"
        sync "$staged"/* "$env_file.new"
        mv "$staged"/* "$live"
        mv "$env_file.new" "$env_file"
    fi
    rm -rf "$staged" "$env_file.new"
    if [[ ${keyring-} && ! -e $keyring ]]; then
        echo "has its certificate, and waits for the keyring"
    elif [[ -e $restart_due ]] || ! systemctl is-active --quiet "$service"; then
        stay_up restart
        echo "restarted on mutual TLS"
    else
        echo "is on mutual TLS already"
    fi
    rm -f "$restart_due"
}
