# shellcheck shell=bash
# A stand-in host is a bubblewrap sandbox that lives until its power is cut. Commands enter it with nsenter.
# The caller sets `here`, to this folder, and `name`.

host=${K3S_HOSTS:?must name the folder of the stand-in hosts}/hosts/${name:?}
guest_environment=(env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/opt/stand-in:/usr/sbin:/usr/bin:/sbin:/bin)
# A late call must not bring back a folder that its test has deleted.
[[ -d $K3S_HOSTS ]] || { echo "K3S_HOSTS is no folder: $K3S_HOSTS" >&2 && exit 255; }
[[ -d $host ]] || mkdir -p "$host" "$K3S_HOSTS/shared"

# A host would otherwise keep its first caller's locks and pipes for as long as it lives.
for descriptor in "/proc/$$/fd/"*; do
  descriptor=${descriptor##*/}
  ((descriptor < 3 || descriptor == 255)) || exec {descriptor}>&-
done

# Sets `pid`. A process that merely inherited the number does not have this host's /etc.
is_up() {
  [[ -s $host/pid ]] && read -r pid <"$host/pid" && [[ /proc/$pid/root/etc -ef $host/disk/etc ]]
}

locked() {
  { flock -w 60 8 && "$@" 8>&-; } 8>"$host/lock"
}

# The kernel ends all of a sandbox's processes with its first one.
cut_power() {
  is_up || return 0
  kill -KILL "$pid"
  for _ in {1..200}; do
    [[ -e /proc/$pid ]] || break
    sleep 0.01
  done
}

wipe() {
  cut_power
  rm -rf "$host/disk"
}

make_disk() {
  local disk=$host/disk
  mkdir -p "$disk"/{etc/systemd/system,local/{bin,sbin,lib,share},var/{lib,log/journal,tmp},root,etcd/lost+found}
  ln -s /run "$disk/var/run"
  echo "$name" >"$disk/etc/hostname"
  printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >"$disk/etc/hosts"
  echo root:x:0:0:root:/root:/bin/sh >"$disk/etc/passwd"
  echo root:x:0: >"$disk/etc/group"
  printf 'ID=debian\nVERSION_ID="13"\n' >"$disk/etc/os-release"
  : >"$disk/var/log/cloud-init-output.log"
}

boot() {
  ! is_up || return 0
  [[ ! -e $host/off ]] || return 255
  [[ -d $host/disk ]] || make_disk
  : >>"$host/address"
  local folder launcher=(bwrap --unshare-user --uid 0 --gid 0 --unshare-net) options=(
    --unshare-pid --unshare-uts --unshare-ipc --as-pid-1 --hostname "$name" --info-fd 3
    --ro-bind /usr /usr --proc /proc --dev /dev --tmpfs /run --perms 1777 --tmpfs /tmp
    --bind "$host/disk/etc" /etc --bind "$host/disk/local" /usr/local --bind "$host/disk/var" /var
    --bind "$host/disk/root" /root --bind "$K3S_HOSTS/shared" /var/lib/stand-in
    --ro-bind "$host/address" /etc/stand-in-address --ro-bind "${here:?}/guest" /opt/stand-in
    --ro-bind-try /etc/alternatives /etc/alternatives --ro-bind-try /etc/ld.so.cache /etc/ld.so.cache --chdir /root
  )
  for folder in bin sbin lib lib64; do options+=(--symlink "usr/$folder" "/$folder"); done
  [[ -e $host/no-etcd-disk ]] || options+=(--bind "$host/disk/etcd" /var/lib/rancher/k3s/server/db)
  # A backend that needs a network or privileges runs bwrap itself.
  [[ ! -x $K3S_HOSTS/launch ]] || launcher=("$K3S_HOSTS/launch" "$name" "$(<"$host/address")")
  setsid -f "${launcher[@]}" "${options[@]}" -- "${guest_environment[@]}" /opt/stand-in/init \
    </dev/null 3>&1 2>"$host/console" | sed -n 's/.*"child-pid": *\([0-9]*\).*/\1/p; /^booted$/q' >"$host/pid"
  is_up || { echo "the stand-in host $name did not boot: $(<"$host/console")" >&2 && return 255; }
}

# Runs the words as sshd does: joined, by a shell.
enter() {
  is_up || locked boot || return 255
  is_up || return 255
  local user=(--user --preserve-credentials)
  [[ ! /proc/$pid/ns/user -ef /proc/$$/ns/user ]] || user=()
  # The redirections keep the command's stderr, and drop bash's own notice of a killed command.
  {
    nsenter --target "$pid" "${user[@]}" --mount --pid --uts --ipc --net --root --wd \
      "${guest_environment[@]}" sh -c "umask 022; $*" 2>&7 7>&-
  } 7>&2 2>/dev/null
}
