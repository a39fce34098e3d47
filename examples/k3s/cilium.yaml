# A CNI for k3s_manifests, with k3s_server_config = { flannel-backend = "none", disable-network-policy = true }.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: cilium
  namespace: kube-system
spec:
  # Give the address of Cilium's Helm repository, or of your mirror of it.
  repo: https://charts.example.lan
  chart: cilium
  version: 1.18.4
  targetNamespace: kube-system
  # It must run before any node is Ready.
  bootstrap: true
  # k3s's default is to uninstall a chart whose upgrade has failed, and that would take the pods' network down.
  failurePolicy: abort
