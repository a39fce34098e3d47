"""A stand-in for k3s. The front, in this folder, decides as k3s does; a backend plays etcd and Kubernetes."""
