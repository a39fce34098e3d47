#!/bin/sh
# k3s-baseline.sh MODULE...: what k3s and Longhorn need of a node, besides packages and disks.
set -eu

modprobe -a "$@"
systemctl enable --now iscsid

# multipathd would claim Longhorn's volumes, which could then not be mounted.
if command -v multipathd >/dev/null; then
    mkdir -p /etc/multipath/conf.d
    printf 'blacklist {\n    devnode "^sd[a-z0-9]+"\n}\n' >/etc/multipath/conf.d/longhorn.conf
    if systemctl is-active --quiet multipathd; then systemctl restart multipathd; fi
fi

swapoff -a
sed -i -E 's/^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)/# &/' /etc/fstab

mkdir -p /etc/rancher/k3s
