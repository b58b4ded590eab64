apiVersion: apps/v1
kind: Deployment
metadata:
  name: wakeloop-worker
spec:
  # No replicas here: applying this file again would undo the autoscaler's choice.
  selector:
    matchLabels: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: worker}
    spec:
      # Long enough for the slowest step: one reply and its tool calls.
      terminationGracePeriodSeconds: 600
      containers:
        - name: wakeloop
          args: [worker, --concurrency, "100", --health-host, 0.0.0.0, --health-port, "8420"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wakeloop-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: worker}
