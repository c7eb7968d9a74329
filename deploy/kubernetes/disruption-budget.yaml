apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
  labels:
    app.kubernetes.io/name: weir
spec:
  maxUnavailable: 1
  # An outage of the store must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
