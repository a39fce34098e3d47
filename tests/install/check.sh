# shellcheck shell=bash
# What the install and portability tests share.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$repo/target}
[[ $target == /* ]] || target=$repo/$target
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export repo target scratch PROFILE=dev
unset PREFIX DESTDIR MAKEFLAGS
passed=0 failed=0

# check TITLE COMMAND...: the command stops at its first error, and what it said is shown only then.
check() {
  local title=$1 start=$SECONDS status
  shift
  set +e
  (
    set -eE
    shopt -s inherit_errexit
    trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
    "$@"
  ) >"$scratch/log" 2>&1 </dev/null
  status=$?
  set -e
  if ((status == 0)); then
    passed=$((passed + 1))
    echo "ok: $title ($((SECONDS - start)) s)"
  else
    failed=$((failed + 1))
    echo "FAILED: $title"
    tail -n 40 "$scratch/log" | cut -c 1-300 | sed 's/^/    /'
  fi
}

finish() {
  echo "$passed passed, $failed failed"
  ((failed == 0))
}

# same ACTUAL EXPECTED
same() {
  diff <(printf '%s\n' "$2") <(printf '%s\n' "$1")
}

# refused WORDS COMMAND...: the command fails, and says WORDS.
refused() {
  local words=$1 said
  shift
  if said=$("$@" 2>&1); then said="it succeeded"; fi
  [[ $said == *"$words"* ]] || { echo "$said" && false; }
}
