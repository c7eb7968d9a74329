apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
# The map is named after its content, so a changed weir.yaml rolls the pods.
configMapGenerator:
  - name: weir
    files: [weir.yaml]
images:
  - name: weir
    newName: registry.example.com/weir
    newTag: 0.1.0
