"""The flags that k3s knows. Most change nothing here, but an unknown one is treated differently."""

SWITCHES = set(
    """debug alsologtostderr docker selinux rootless protect-kernel-defaults with-node-id enable-pprof
    prefer-bundled-bin disable-default-registry-endpoint nonroot-devices disable-apiserver-lb cluster-init cluster-reset
    secrets-encryption embedded-registry supervisor-metrics flannel-ipv6-masq flannel-external-ip disable-agent
    disable-apiserver disable-controller-manager disable-etcd disable-scheduler disable-cloud-controller
    disable-kube-proxy disable-network-policy disable-helm-controller etcd-expose-metrics etcd-disable-snapshots
    etcd-snapshot-compress etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify tls-san-security""".split()
)
AGENT = set(
    """config debug v vmodule log alsologtostderr token token-file server data-dir node-name with-node-id node-label
    node-taint image-credential-provider-bin-dir image-credential-provider-config selinux lb-server-port
    protect-kernel-defaults container-runtime-endpoint default-runtime image-service-endpoint pause-image snapshotter
    private-registry disable-default-registry-endpoint nonroot-devices airgap-extra-registry node-ip bind-address
    node-external-ip node-internal-dns node-external-dns resolv-conf flannel-iface flannel-conf flannel-cni-conf
    kubelet-arg kube-proxy-arg enable-pprof rootless prefer-bundled-bin docker vpn-auth vpn-auth-file
    disable-apiserver-lb""".split()
)
SERVER = AGENT | SWITCHES | set(
    """https-listen-port supervisor-port apiserver-port apiserver-bind-address advertise-address advertise-port tls-san
    cluster-cidr service-cidr service-node-port-range cluster-dns cluster-domain flannel-backend egress-selector-mode
    servicelb-namespace write-kubeconfig write-kubeconfig-mode write-kubeconfig-group helm-job-image agent-token
    agent-token-file cluster-reset-restore-path kube-apiserver-arg etcd-arg kube-controller-manager-arg
    kube-scheduler-arg kube-cloud-controller-manager-arg helm-controller-arg datastore-endpoint datastore-cafile
    datastore-certfile datastore-keyfile etcd-snapshot-name etcd-snapshot-schedule-cron etcd-snapshot-retention
    etcd-snapshot-reconcile-interval etcd-snapshot-dir etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-access-key
    etcd-s3-secret-key etcd-s3-session-token etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-region etcd-s3-folder
    etcd-s3-retention etcd-s3-proxy etcd-s3-config-secret etcd-s3-timeout default-local-storage-path disable
    system-default-registry secrets-encryption-provider""".split()
)
SNAPSHOT = {"config", "debug", "name", "node-name", "etcd-snapshot-dir", "etcd-snapshot-compress", "etcd-s3"}
KNOWN = {"server": SERVER, "agent": AGENT, "etcd-snapshot": SNAPSHOT}
ALIASES = {"c": "config", "d": "data-dir", "s": "server", "t": "token", "s3": "etcd-s3"} | {
    "dir": "etcd-snapshot-dir",
    "snapshot-compress": "etcd-snapshot-compress",
}
VARIABLES = {"server": "K3S_URL", "config": "K3S_CONFIG_FILE"} | {
    key: "K3S_" + key.upper().replace("-", "_")
    for key in "token token-file agent-token agent-token-file node-name cluster-init datastore-endpoint".split()
}
SECRET = {"token", "agent-token", "datastore-endpoint", "etcd-s3-access-key", "etcd-s3-secret-key", "vpn-auth"}

# These would change what k3s does in ways that the stand-in does not play.
LACKING = "data-dir datastore-endpoint disable-agent disable-apiserver disable-etcd with-node-id rootless".split()

# What a joining server must agree on, with the defaults. `Config.critical` adds servicelb.
CRITICAL = {
    "cluster-cidr": "10.42.0.0/16",
    "service-cidr": "10.43.0.0/16",
    "cluster-dns": "10.43.0.10",
    "cluster-domain": "cluster.local",
    "flannel-backend": "vxlan",
    "egress-selector-mode": "agent",
    "secrets-encryption-provider": "aescbc",
} | dict.fromkeys(
    """flannel-ipv6-masq flannel-external-ip embedded-registry secrets-encryption supervisor-metrics
    disable-network-policy disable-helm-controller disable-cloud-controller""".split(),
    "false",
)
