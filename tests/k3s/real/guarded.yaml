# A pod that may not be evicted. No scheduler takes it, so that the suite can bind it.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: guarded}
spec:
  selector:
    matchLabels: {app: guarded}
  template:
    metadata:
      labels: {app: guarded}
    spec:
      schedulerName: nobody
      containers:
        - {name: main, image: "127.0.0.1:1/none"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guarded}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: guarded}
