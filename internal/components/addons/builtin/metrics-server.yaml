apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: metrics-server}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "master:addon:metrics-server"}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  # It asks the API server who its own callers are, and what they may do.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "master:addon:metrics-server"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "master:addon:metrics-server"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: metrics-server}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: "master:addon:metrics-server"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: metrics-server}]
---
# The role view passes this right on to edit and admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "master:addon:metrics-reader"
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [get, list]}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: metrics-server}
data:
  kubelet-ca.crt: {{ .QuotedKubeletCA }}
---
apiVersion: v1
kind: Service
metadata:
  namespace: kube-system
  name: metrics-server
  labels: {k8s-app: metrics-server}
spec:
  selector: {k8s-app: metrics-server}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: kube-system
  name: metrics-server
  labels: {k8s-app: metrics-server}
spec:
  selector: {matchLabels: {k8s-app: metrics-server}}
  template:
    metadata:
      labels: {k8s-app: metrics-server}
      annotations: {master/settings: "{{ .KubeletCADigest }}"}
    spec:
      serviceAccountName: metrics-server
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      # On a simulated node the pod would count as ready, and the API server would dial it.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: master/simulated, operator: DoesNotExist}]}]
      containers:
        - name: metrics-server
          image: registry.k8s.io/metrics-server/metrics-server:v0.8.1
          args:
            - --kubelet-certificate-authority=/etc/metrics-server/kubelet-ca.crt
            - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
            - --kubelet-use-node-status-port
            - --node-selector=!master/simulated
            - --metric-resolution=15s
            - --secure-port=10250
            - --cert-dir=/run/metrics-server
          ports: [{name: https, containerPort: 10250}]
          readinessProbe: {httpGet: {scheme: HTTPS, port: https, path: /readyz}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {scheme: HTTPS, port: https, path: /livez}, initialDelaySeconds: 60, timeoutSeconds: 5}
          resources: {requests: {cpu: 50m, memory: 96Mi}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/metrics-server, readOnly: true}
            - {name: certificate, mountPath: /run/metrics-server}
      volumes:
        - {name: config, configMap: {name: metrics-server}}
        - {name: certificate, emptyDir: {}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: kube-system, name: metrics-server}
  # The pod signs its own certificate. The API server passes it callers' names, never their credentials.
  insecureSkipTLSVerify: true
