# The account has no rights. Its token only proves the agent to the tunnel.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: konnectivity-agent}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: konnectivity-agent
  labels: {k8s-app: konnectivity-agent}
  # A master with a tunnel is ready before it has nodes.
  annotations: {master/optional: "true"}
spec:
  selector: {matchLabels: {k8s-app: konnectivity-agent}}
  template:
    metadata:
      labels: {k8s-app: konnectivity-agent}
    spec:
      serviceAccountName: konnectivity-agent
      priorityClassName: system-node-critical
      # On the host's network, logs and exec work while the pod network is broken.
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      # After SIGTERM the agent takes no new connections, and never exits by itself.
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: registry.k8s.io/kas-network-proxy/proxy-agent:v0.36.0
          command: [/proxy-agent]
          args:
            - "--proxy-server-host={{ .Tunnel.Host }}"
            - "--proxy-server-port={{ .Tunnel.Port }}"
            - --ca-cert=/var/run/secrets/tunnel/ca.crt
            - --service-account-token-path=/var/run/secrets/tunnel/token
            - --agent-id=$(POD)
            - --agent-identifiers=host=$(NODE_IP)
            - --keepalive-time=15s
            - --sync-interval-cap=5s
            - --health-server-host=127.0.0.1
            # At its default, 4, the agent logs every packet.
            - --v=2
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          livenessProbe: {httpGet: {host: 127.0.0.1, port: 8093, path: /healthz}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {host: 127.0.0.1, port: 8093, path: /readyz}, periodSeconds: 2}
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: credentials, mountPath: /var/run/secrets/tunnel, readOnly: true}]
      volumes:
        - name: credentials
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: "system:konnectivity-server"}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
