# Written by pvepipe. kube-vip keeps the API's address on one of the servers.
apiVersion: v1
kind: ServiceAccount
metadata: {name: pvepipe-kube-vip, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pvepipe-kube-vip}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pvepipe-kube-vip}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pvepipe-kube-vip}
subjects:
  - {kind: ServiceAccount, name: pvepipe-kube-vip, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pvepipe-kube-vip, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pvepipe-kube-vip}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pvepipe-kube-vip}
    spec:
      serviceAccountName: pvepipe-kube-vip
      hostNetwork: true
      priorityClassName: system-node-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: "true"}
      tolerations:
        - {operator: Exists}
      containers:
        - name: kube-vip
          image: @IMAGE@
          args: [manager]
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_RAW], drop: [ALL]}
          env:
            - {name: address, value: @ADDRESS@}
            - {name: port, value: "6443"}
            - {name: vip_arp, value: "true"}
            - {name: vip_leaderelection, value: "true"}
            - {name: cp_enable, value: "true"}
            - {name: cp_namespace, value: kube-system}
            - {name: vip_nodename, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # It asks its own server, since a cluster may have no kube-proxy.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
