# shellcheck shell=bash disable=SC2154 # step.sh is sourced first.
# Brings a private repository to a guest as a bundle, which holds commits and refs, and none of a clone's settings.
guest_parts+=(bundle)
scratch='' bundled=''

# send_bundle RECORD
send_bundle() {
    make_bundle "$1"
    on_guest "$1" receive $(($(wc -c <"$scratch/bundle"))) <"$scratch/bundle"
}

make_bundle() {
    local url ref clone
    url=$(field "$1" .cloud_init.qfence.repo.url) ref=$(ref_of "$1")
    [[ $url$'\n'$ref != "$bundled" ]] || return 0
    [[ $scratch ]] || scratch=$(mktemp -d) || fail '' "cannot make a temporary folder" "check TMPDIR"
    trap 'rm -rf "$scratch"' EXIT
    clone=$scratch/clone.git
    info '' "cloning $url"
    rm -rf "$clone"
    git clone --quiet --mirror -- "$url" "$clone" </dev/null ||
        fail '' "cannot clone $url" "check that git can, on this machine"
    git --git-dir="$clone" rev-parse --quiet --verify --end-of-options "$ref^{commit}" >/dev/null ||
        fail '' "$url has no branch, tag or commit $ref" "$if_the_ref_is_wrong"
    git --git-dir="$clone" bundle create --quiet "$scratch/bundle" --all ||
        fail '' "cannot pack $url" "check the space in $scratch"
    bundled=$url$'\n'$ref
}

ref_of() {
    field "$1" '.cloud_init.qfence.repo.ref // "main"'
}
