# shellcheck shell=bash
# What `simulate k3s` puts in place of guests: the stand-in hosts, two releases, and a variables file for them.

K3S_HOSTS=$(mktemp -d)
trap 'tests/k3s/hosts/control end; rm -rf "$K3S_HOSTS"' EXIT
export K3S_HOSTS K3S_VAR_FILE=$K3S_HOSTS/live.tfvars K3S_NEXT_VERSION=v1.34.3+k3s1
for release in v1.34.2+k3s1 "$K3S_NEXT_VERSION"; do tests/k3s/make-release "$K3S_HOSTS/releases" "$release"; done

mkdir "$K3S_HOSTS/bin"
PATH=$K3S_HOSTS/bin:$PATH
ln -s "$PWD/tests/k3s/hosts/ssh" "$K3S_HOSTS/bin/ssh"
# A real kubectl would dial the kubeconfig's address. This one asks a host, so it shows only that the file is there.
cat >"$K3S_HOSTS/bin/kubectl" <<'END'
#!/bin/sh
test -s "$KUBECONFIG" && exec tests/k3s/hosts/control run live-k3s-2 k3s kubectl "$@"
END
chmod +x "$K3S_HOSTS/bin/kubectl"

head -c 1M /dev/zero >"$K3S_HOSTS/image.raw"
ssh-keygen -q -t ed25519 -N '' -C live -f "$K3S_HOSTS/key"
cat >"$K3S_VAR_FILE" <<END
stack              = "live-k3s"
node_name_prefix   = "live-k3s-"
ssh_authorized_key = "$(cat "$K3S_HOSTS/key.pub")"
proxmox_node       = "pve1"
datastore          = "local-lvm"
image_source       = "$K3S_HOSTS/image.raw"
vcpu               = 1
memory_mib         = 128
node_ips           = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
network_gateway    = "192.0.2.1"
dns_server         = "192.0.2.1"
vip_range          = "192.0.2.240-192.0.2.250"
k3s_version        = "v1.34.2+k3s1"
k3s_source         = "$K3S_HOSTS/releases"
k3s_timeout        = 60
END
