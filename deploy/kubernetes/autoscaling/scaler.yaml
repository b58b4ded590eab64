apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: wakeloop-worker
spec:
  scaleTargetRef:
    name: wakeloop-worker
  minReplicaCount: 2
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # Running runs count too, or a busy fleet with an empty queue would be shrunk.
        # Runs that wait for an approval, a budget or a provider need no worker, and do not.
        query: sum(max by (queue) (wakeloop_queue_depth)) + max(wakeloop_runs{status="running"})
        # One worker for every 80 of them, at 100 slots each.
        threshold: "80"
        ignoreNullValues: "false"
