# shellcheck shell=bash
bundle=/var/lib/pvepipe/qfence.bundle

# receive BYTES
receive() {
    cat >"$bundle.part"
    [[ $(stat -c %s "$bundle.part") == "$1" ]] || refuse "the repository arrived cut short" "run this again"
    mv "$bundle.part" "$bundle"
}
