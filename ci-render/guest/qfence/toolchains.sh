# shellcheck shell=bash disable=SC2154 # the settings come from common.sh
# Go and Node.js as their makers publish them, unpacked only once they match their published checksums.

node_major=24

# download URL FILE
download() {
    curl --fail --silent --show-error --location --globoff --connect-timeout 30 --speed-limit 1000 --speed-time 120 \
        --output "$2" "$1"
}

# unpack URL SHA256 FOLDER
unpack() {
    local archive=$3.tar.gz sum
    download "$1" "$archive" && sum=$(sha256sum <"$archive") || return
    if [[ ${sum%% *} != "$2" ]]; then
        say "$1 does not match its published checksum, $2"
        return 1
    fi
    rm -rf "$3.part" && mkdir "$3.part" &&
        tar --extract --gzip --no-same-owner --strip-components=1 --file "$archive" --directory "$3.part" &&
        mv "$3.part" "$3" && rm "$archive"
}

# architecture NAME_FOR_AMD64
architecture() {
    case $(uname -m) in
        x86_64) echo "$1" ;;
        aarch64) echo arm64 ;;
        *) die "this VM is $(uname -m), and qfence is built for amd64 and arm64 only" ;;
    esac
}

# go_version GO_MOD: its `toolchain` line wins over its `go` line, as it does for Go itself.
go_version() {
    local version
    version=$(sed -nE 's/^\s*toolchain\s+go(1[0-9a-z.]+).*/\1/p' "$1")
    [[ $version ]] || version=$(sed -nE 's/^\s*go\s+(1[0-9a-z.]+).*/\1/p' "$1")
    [[ $version ]] || die "$1 names no Go version"
    # Since Go 1.21, a series' first release is 1.N.0.
    if [[ $version =~ ^1\.([0-9]+)$ ]] && ((BASH_REMATCH[1] >= 21)); then version+=.0; fi
    echo "$version"
}

# go_checksum FILE: file mirrors keep it beside the archive, and go.dev has it in its list of releases.
go_checksum() {
    local answer=$work/go-checksum
    if download "$go_mirror/$1.sha256" "$answer" 2>/dev/null && grep -m1 -oE '^[0-9a-f]{64}' "$answer"; then return; fi
    # Python is there, since cloud-init is written in it.
    download "$go_mirror/?mode=json&include=all" "$answer" && python3 -c '
import json, sys
sums = {file["filename"]: file["sha256"] for release in json.load(sys.stdin) for file in release["files"]}
print(sums.get(sys.argv[1]) or sys.exit(sys.argv[1] + " is not among the published releases"))' "$1" <"$answer"
}

fetch_go() {
    local sum
    sum=$(go_checksum "$1") && unpack "$go_mirror/$1" "$sum" "$work/go"
}

fetch_node() {
    local sums=$work/node-checksums line sum file version
    download "$node_mirror/latest-v$node_major.x/SHASUMS256.txt" "$sums" || return
    if ! line=$(grep -m1 -E "^[0-9a-f]{64} +node-v$node_major\.[0-9.]+-linux-$1\.tar\.gz$" "$sums"); then
        say "$node_mirror lists no Node.js $node_major for linux-$1"
        return 1
    fi
    read -r sum file <<<"$line"
    IFS=- read -r _ version _ <<<"$file"
    unpack "$node_mirror/$version/$file" "$sum" "$work/node"
}

use_go() {
    local go_mod=$work/source/$module_dir/go.mod version arch
    if [[ ! -d $work/go ]]; then
        [[ -f $go_mod ]] ||
            die "the repository has no $module_dir/go.mod: set ${voter}_module_dir in qfence_assumptions"
        version=$(go_version "$go_mod")
        arch=$(architecture amd64)
        say "fetching Go $version"
        retry "fetch Go $version from $go_mirror" fetch_go "go$version.linux-$arch.tar.gz"
        # Go's telemetry would outlive the build, and write into the folder that we remove.
        mkdir -p "$HOME/.config/go/telemetry"
        echo off >"$HOME/.config/go/telemetry/mode"
    fi
    export PATH=$work/go/bin:$PATH GOTOOLCHAIN=local
    [[ ! $go_proxy ]] || export GOPROXY=$go_proxy
}

use_node() {
    local arch
    if [[ ! -d $work/node ]]; then
        arch=$(architecture x64)
        say "fetching Node.js $node_major"
        retry "fetch Node.js $node_major from $node_mirror" fetch_node "$arch"
    fi
    export PATH=$work/node/bin:$PATH npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
    [[ ! $npm_registry ]] || export npm_config_registry=$npm_registry
}
