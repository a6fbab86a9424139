# What the decoders and the queue server have in common.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any-server }
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set SHAPEWIRE_* variables of their own.
      terminationGracePeriodSeconds: 35
      containers:
        - name: server
          image: shapewire
          env:
            - { name: SHAPEWIRE_DATA_ROOT, value: /data }
            - { name: SHAPEWIRE_CACHE_DIR, value: /cache }
            - { name: SHAPEWIRE_TOKEN_FILE, value: /secrets/tokens }
            # The servers have no TLS, so they refuse to start until you state this of your cluster.
            - name: SHAPEWIRE_PRIVATE_NETWORK
              valueFrom:
                configMapKeyRef: { name: shapewire-network, key: private, optional: true }
            - { name: SHAPEWIRE_METRICS_LISTEN, value: "0.0.0.0:9090" }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9090 }
          readinessProbe: { grpc: { port: 50051 }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { grpc: { port: 50051 }, timeoutSeconds: 5, failureThreshold: 6 }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data, readOnly: true }
            - { name: cache, mountPath: /cache }
            - { name: tokens, mountPath: /secrets, readOnly: true }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: shapewire-data, readOnly: true } }
        # To share indexes between pods, and keep them through a rollout, use a ReadWriteMany claim.
        - { name: cache, emptyDir: {} }
        - { name: tokens, secret: { secretName: shapewire-tokens } }
