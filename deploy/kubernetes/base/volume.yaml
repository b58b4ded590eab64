# The audit archive and the sessions' workspaces. Every pod must see the same files.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wakeloop
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
