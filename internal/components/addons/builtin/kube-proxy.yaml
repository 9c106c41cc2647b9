apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: kube-proxy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "master:addon:kube-proxy"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: kube-proxy}]
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: kube-proxy}
data:
  # The kubernetes Service works only once kube-proxy does.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: pod
    contexts: [{name: pod, context: {cluster: master, user: pod}}]
    users: [{name: pod, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
    clusters:
      - name: master
        cluster:
          server: "{{ .Endpoint }}"
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
  # The conntrack table's size is left to the host, because kube-proxy fails to set
  # it in a container or a network namespace.
  config.yaml: &config |
    apiVersion: kubeproxy.config.k8s.io/v1alpha1
    kind: KubeProxyConfiguration
    mode: iptables
    clusterCIDR: "{{ range $i, $range := .PodCIDRs }}{{ if $i }},{{ end }}{{ $range }}{{ end }}"
    clientConnection: {kubeconfig: /etc/kube-proxy/kubeconfig}
    conntrack: {maxPerCore: 0}
  # `kubeadm upgrade node` fails if this ConfigMap lacks kubeadm's name for the file.
  config.conf: *config
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: kube-proxy
  labels: {k8s-app: kube-proxy}
spec:
  selector: {matchLabels: {k8s-app: kube-proxy}}
  template:
    metadata:
      labels: {k8s-app: kube-proxy}
      annotations: {master/settings: "{{ .Settings }}"}
    spec:
      serviceAccountName: kube-proxy
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: kube-proxy
          image: "registry.k8s.io/kube-proxy:{{ .Version }}"
          command: [/usr/local/bin/kube-proxy, --config=/etc/kube-proxy/config.yaml, "--hostname-override=$(NODE)"]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          readinessProbe: {httpGet: {port: 10256, path: /livez}, periodSeconds: 2}
          resources: {requests: {cpu: 50m, memory: 32Mi}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-proxy, readOnly: true}
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            - {name: iptables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: config, configMap: {name: kube-proxy}}
        - {name: modules, hostPath: {path: /lib/modules}}
        - {name: iptables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
