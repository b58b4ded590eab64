apiVersion: apps/v1
kind: Deployment
metadata:
  name: wakeloop-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: server}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: wakeloop
          args: [serve, --host, 0.0.0.0]
          lifecycle:
            # Requests go on arriving until the Service has dropped this pod.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: wakeloop
  labels: {app.kubernetes.io/name: wakeloop}
spec:
  selector: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 8420, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wakeloop-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wakeloop, app.kubernetes.io/component: server}
