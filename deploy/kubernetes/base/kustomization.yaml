# Needs a Secret named wakeloop: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - worker.yaml
  - volume.yaml
patches:
  - path: pod.yaml
    target:
      kind: Deployment
images:
  - name: wakeloop
    newName: registry.example.com/wakeloop
    newTag: 0.1.0
