apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: flannel}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "master:addon:flannel"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "master:addon:flannel"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "master:addon:flannel"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: flannel}]
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: flannel}
data:
  net-conf.json: |
    {
    {{- range .PodCIDRs }}
      {{- if .Addr.Is4 }}
      "Network": "{{ . }}",
      {{- else }}
      "IPv6Network": "{{ . }}",
      "EnableIPv6": true,
      {{- if eq (len $.PodCIDRs) 1 }}
      "EnableIPv4": false,
      {{- end }}
      {{- end }}
    {{- end }}
      "Backend": {"Type": "vxlan"}
    }
  cni.json: |
    {
      "cniVersion": "1.0.0",
      "name": "pods",
      "plugins": [
        {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true}},
        {"type": "portmap", "capabilities": {"portMappings": true}}
      ]
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: flannel
  labels: {k8s-app: flannel}
spec:
  selector: {matchLabels: {k8s-app: flannel}}
  template:
    metadata:
      labels: {k8s-app: flannel}
      annotations: {master/settings: "{{ .Settings }}"}
    spec:
      serviceAccountName: flannel
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      initContainers:
        - name: plugin
          image: ghcr.io/flannel-io/flannel-cni-plugin:v1.8.0-flannel1
          command: [cp, -f, /flannel, /host/bin/flannel]
          volumeMounts: [{name: cni-plugins, mountPath: /host/bin}]
        - name: network
          image: ghcr.io/flannel-io/flannel:v0.27.4
          command: [cp, -f, /etc/kube-flannel/cni.json, /host/net.d/10-flannel.conflist]
          volumeMounts:
            - {name: config, mountPath: /etc/kube-flannel, readOnly: true}
            - {name: cni-networks, mountPath: /host/net.d}
      containers:
        - name: flannel
          image: ghcr.io/flannel-io/flannel:v0.27.4
          # flanneld replaces subnet.env once it has set up the node's network. The file outlives
          # the container and must stay for the CNI plugin, so a hard link marks the old one.
          command:
            - sh
            - -c
            - |
              cd /run/flannel || exit
              if [ -e subnet.env ]; then ln -f subnet.env previous.env || exit; fi
              exec /opt/bin/flanneld "$@"
            - flanneld
          args: [--kube-subnet-mgr, --ip-masq]
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          # flanneld's own health port would answer before the network is set up.
          readinessProbe:
            exec:
              command: [sh, -c, "pidof flanneld && cd /run/flannel && [ -s subnet.env ] && [ ! subnet.env -ef previous.env ]"]
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {requests: {cpu: 50m, memory: 48Mi}}
          securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-flannel, readOnly: true}
            - {name: state, mountPath: /run/flannel}
            - {name: iptables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: config, configMap: {name: flannel}}
        - {name: state, hostPath: {path: /run/flannel, type: DirectoryOrCreate}}
        - {name: cni-plugins, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: cni-networks, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: iptables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
