apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: wakeloop
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: wakeloop}
  endpoints:
    - port: http
      path: /metrics
      interval: 15s
      authorization:
        credentials: {name: wakeloop, key: WAKELOOP_METRICS_TOKEN}
