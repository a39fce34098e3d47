"""A backend that runs real etcd, containerd and Kubernetes, as tests/k3s/real/prepare fetched them."""

PROGRAMS = "/opt/programs"
# The real release that plays each k3s. The version rules refuse a step from 1.33.4, so it goes by a later name.
PLAYERS = {"v1.33.10+k3s1": "1.33.4", "v1.34.3+k3s1": "1.34.3"}
