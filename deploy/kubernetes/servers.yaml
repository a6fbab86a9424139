apiVersion: apps/v1
kind: Deployment
metadata: { name: decoder, labels: { role: server } }
spec:
  selector: { matchLabels: { app: decoder } }
  template:
    metadata: { labels: { app: decoder } }
    spec:
      containers:
        - name: server
          env: [{ name: SHAPEWIRE_MAX_QUEUES, value: "0" }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: decoder }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: decoder }
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 60 } }
---
apiVersion: v1
kind: Service
metadata: { name: decoder }
spec:
  clusterIP: None # The proxy must see each pod's address, to balance calls and not connections.
  selector: { app: decoder }
  ports: [{ name: grpc, port: 50051 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: queues, labels: { role: server } }
spec:
  replicas: 1
  strategy: { type: Recreate } # Two at once would be two sets of queues.
  selector: { matchLabels: { app: queues } }
  template:
    metadata: { labels: { app: queues } }
    spec:
      containers: [{ name: server }]
---
apiVersion: v1
kind: Service
metadata: { name: queues }
spec:
  selector: { app: queues }
  ports: [{ name: grpc, port: 50051 }]
