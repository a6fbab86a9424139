# kubectl apply -k deploy/kubernetes
# First push the image, name it below, and create the claim `shapewire-data` and the secret:
#   kubectl -n shapewire create secret generic shapewire-tokens --from-file=tokens
namespace: shapewire
images:
  - name: shapewire
    newName: shapewire
    newTag: 0.1.0
resources:
  - ../proxy
  - proxy.yaml
  - servers.yaml
patches:
  - path: server-pod.yaml
    target: { kind: Deployment, labelSelector: role=server }
