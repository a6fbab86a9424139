# Only the proxy may call a server. Metrics have no tokens, so only a namespace that has the label
# below may read them. This takes effect only under a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: servers }
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [decoder, queues] }]
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: { matchLabels: { app: proxy } } }]
      ports: [{ port: grpc }]
    - from: [{ namespaceSelector: { matchLabels: { shapewire-metrics: allowed } } }]
      ports: [{ port: metrics }]
---
# The one queue server has no budget, which would only block its node's drain. Its callers wait.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: decoder }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app: decoder } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: proxy }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app: proxy } }
