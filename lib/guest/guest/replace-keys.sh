# shellcheck shell=sh disable=SC2154
# Runs in the guest. Puts $new in place of $old in authorized_keys. The braces keep a script that was cut short from running.
{
  set -eu
  cd ~/.ssh
  if [ "$(cat authorized_keys && echo .)" != "$old." ]; then
    echo 'it has changed since it was read' >&2
    exit 1
  fi
  # The copy has the file's mode and owner, which sshd is strict about.
  cp -p authorized_keys authorized_keys.pvepipe
  printf %s "$new" >authorized_keys.pvepipe
  sync
  mv authorized_keys.pvepipe authorized_keys
}
