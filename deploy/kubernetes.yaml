# Three brokers, which clients reach as tenure:7470. Set the image, and create the Secrets.
#
# The certificate must have the name that clients use:
#   kubectl create secret tls tenure-tls --cert tls.crt --key tls.key
# The policy, with each token file that it names:
#   kubectl create secret generic tenure-policy --from-file policy.toml --from-file billing.token
# The store, by one of these two:
#   kubectl create secret generic tenure-store --from-literal TENURE_ZOOKEEPER=zookeeper:2181
#   kubectl create secret generic tenure-store --from-literal TENURE_POSTGRES=postgres://tenure:PASSWORD@db/tenure
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenure
spec:
  replicas: 3
  minReadySeconds: 5
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: tenure }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tenure }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A full broker takes up to 25 s to hand its clients over.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: tenure }
      containers:
        - name: tenure
          image: tenure:0.1.0
          args:
            - serve
            - --require-store
            - --listen=0.0.0.0:7470
            - --tls-cert=/etc/tenure/tls/tls.crt
            - --tls-key=/etc/tenure/tls/tls.key
            - --policy=/etc/tenure/policy/policy.toml
            - --log-format=json
            # These fit the memory limit below, whatever clients do. docs/security.md has the rule.
            - --max-candidacies=50000
            - --max-connections=2000
            - --max-streams=2000
            - --max-subscriptions=50000
            - --max-buffer-mib=64
          envFrom:
            - secretRef: { name: tenure-store }
          ports:
            - { name: grpc, containerPort: 7470 }
          readinessProbe:
            httpGet: { path: /readyz, port: grpc, scheme: HTTPS }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: grpc, scheme: HTTPS }
            timeoutSeconds: 5
          # No CPU limit: throttling delays renewals.
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tls, mountPath: /etc/tenure/tls, readOnly: true }
            - { name: policy, mountPath: /etc/tenure/policy, readOnly: true }
      volumes:
        - { name: tls, secret: { secretName: tenure-tls } }
        - { name: policy, secret: { secretName: tenure-policy } }
---
apiVersion: v1
kind: Service
metadata:
  name: tenure
spec:
  # The name has each broker's own address, so a client can leave a frozen broker for another. Clients find out by
  # themselves which brokers are ready, and after an outage of the store they must not wait for the name to fill again.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: tenure }
  ports:
    - { name: grpc, port: 7470, targetPort: grpc }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: tenure }
