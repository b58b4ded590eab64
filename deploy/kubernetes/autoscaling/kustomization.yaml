# The base, scraped by the Prometheus operator and scaled by KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - monitor.yaml
  - scaler.yaml
