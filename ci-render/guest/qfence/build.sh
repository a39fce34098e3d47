# shellcheck shell=bash disable=SC2154 # the settings come from common.sh
# From the repository to the installed program.

# `pvepipe source` leaves a private repository here.
bundle=/var/lib/pvepipe/qfence.bundle

install_tools() {
    if ! hash git curl 2>/dev/null || [[ ! -s /etc/ssl/certs/ca-certificates.crt ]]; then
        say "installing git and curl"
        sh "$here/install-packages.sh" git curl ca-certificates
    fi
}

check_out() {
    local from=$repo_url commit what
    what="clone $repo_url (one that needs a login takes qfence_repo_private = true)"
    [[ $repo_private == false ]] || from=$bundle
    export GIT_TERMINAL_PROMPT=0 GIT_HTTP_LOW_SPEED_LIMIT=1000 GIT_HTTP_LOW_SPEED_TIME=120
    say "cloning $repo_url at $repo_ref"
    git init --quiet --initial-branch=unborn "$work/source"
    cd "$work/source" || return
    retry "$what" git fetch --quiet --update-head-ok --tags -- "$from" '+refs/heads/*:refs/heads/*'
    if ! commit=$(git rev-parse --quiet --verify --end-of-options "$repo_ref^{commit}"); then
        # Such as a merge request's head, which is neither a branch nor a tag.
        git fetch --quiet -- "$from" "$repo_ref" || die "the repository has no branch, tag or commit $repo_ref"
        commit=FETCH_HEAD
    fi
    git checkout --quiet --detach "$commit"
}

build_console() {
    local console=$work/source/$console_dir verb=install
    [[ -f $console/package.json ]] ||
        die "the repository has no $console_dir/package.json: set site_console_dir in qfence_assumptions"
    use_node
    say "building the console"
    cd "$console" || return
    [[ ! -f package-lock.json ]] || verb=ci
    retry "fetch the console's packages" npm "$verb"
    npm run build
}

build_program() {
    use_go
    say "building $service"
    cd "$work/source/$module_dir" || return
    [[ $package != ./* || -d $package ]] ||
        die "the Go module has no $package: set ${voter}_package in qfence_assumptions"
    [[ -d vendor ]] || retry "fetch the Go modules" go mod download
    go build -trimpath -o "$work/program" "$package"
    install -D -m 0755 "$work/program" "/usr/local/bin/$service"
}

run_install_script() {
    local tool script=("$here/install-script")
    mkdir "$work/bin"
    for tool in go node npm npx; do ln -s "$here/on-demand.sh" "$work/bin/$tool"; done
    [[ $(head -c 2 "${script[0]}") == '#!' ]] || script=(bash -euo pipefail "${script[0]}")
    say "running install_script"
    PATH=$work/bin:$PATH QFENCE_VOTER=$voter QFENCE_SERVICE=$service "${script[@]}" || die "install_script failed"
    [[ -x /usr/local/bin/$service ]] || has_unit ||
        die "install_script left neither /usr/local/bin/$service nor a unit $service.service"
}

# Calls the voter's own `build`, and then records the commit: that is how a later run knows that this one finished.
build_and_install() {
    local commit
    rm -rf "$work"
    mkdir -p "$work/home" "$work/tmp"
    trap 'cd / && rm -rf "$work" "$bundle"' EXIT
    unset GOROOT GOPATH GOCACHE GOMODCACHE "${!XDG_@}"
    export HOME=$work/home TMPDIR=$work/tmp
    check_out
    commit=$(git rev-parse HEAD)
    if [[ -f $here/install-script ]]; then run_install_script; else build; fi
    sync
    echo "$commit" >"$installed"
    say "installed commit $commit"
}
