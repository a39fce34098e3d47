#!/bin/sh
# k3s-baseline.sh MODULE...: what k3s and Longhorn need of a node, besides packages and disks.
set -eu

modprobe -a "$@"
systemctl enable --now iscsid

swapoff -a
sed -i -E 's/^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)/# &/' /etc/fstab

mkdir -p /etc/rancher/k3s
