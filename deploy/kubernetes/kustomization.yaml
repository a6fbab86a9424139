# First push the image and name it below. Then:
#   kubectl apply -f deploy/kubernetes/namespace.yaml
#   kubectl -n shapewire create secret generic shapewire-tokens --from-file=tokens
#   kubectl -n shapewire create configmap shapewire-network --from-literal=private=true
#   kubectl apply -k deploy/kubernetes
# Tokens cross the cluster with no TLS of ours. The ConfigMap says that nobody else can read that
# traffic, as under a mesh or an encrypting network plugin. Create it only if that is so.
# The servers also need a claim named `shapewire-data` in that namespace. They run on several nodes,
# so its access mode must be ReadOnlyMany or ReadWriteMany.
# To let Prometheus in, run: kubectl label namespace ITS_NAMESPACE shapewire-metrics=allowed
namespace: shapewire
images:
  - name: shapewire
    newName: shapewire
    newTag: 0.1.0
resources:
  - namespace.yaml
  - ../proxy
  - policies.yaml
  - proxy.yaml
  - servers.yaml
patches:
  - path: server-pod.yaml
    target: { kind: Deployment, labelSelector: role=server }
