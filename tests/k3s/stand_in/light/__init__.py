"""The light backend: etcd and Kubernetes are one JSON file that all hosts share."""
