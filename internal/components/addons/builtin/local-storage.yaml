# The provisioner creates pods, so in kube-system it could act as any controller.
apiVersion: v1
kind: Namespace
metadata:
  name: master-local-storage
  # Its helper pods mount the nodes' disks.
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: master-local-storage, name: provisioner}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: master-local-storage, name: helper}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "master:addon:local-storage"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "master:addon:local-storage"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "master:addon:local-storage"}
subjects: [{kind: ServiceAccount, namespace: master-local-storage, name: provisioner}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: master-local-storage, name: provisioner}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: master-local-storage, name: provisioner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provisioner}
subjects: [{kind: ServiceAccount, namespace: master-local-storage, name: provisioner}]
---
# master marks this class as the default, unless another class is.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  # Unlike a hostPath volume, a local one honours a pod's fsGroup.
  annotations: {defaultVolumeType: local}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: master-local-storage, name: local-storage}
data:
  config.json: |
    {"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/var/lib/local-storage"]}]}
  # A pod may run as any user, so the volume is open to all. Its parent keeps the node's own users out.
  setup: |
    chmod 700 "${VOL_DIR%/*}" && mkdir -p -m 777 "$VOL_DIR"
  teardown: |
    rm -rf "$VOL_DIR"
  helperPod.yaml: |
    apiVersion: v1
    kind: Pod
    metadata: {name: helper}
    spec:
      # A node whose disk is full admits only critical pods, and deleting a volume frees space.
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        # The provisioner reads the log of the container with this name.
        - name: helper-pod
          image: docker.io/library/busybox:1.37.0
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: master-local-storage
  name: provisioner
  labels: {k8s-app: local-storage}
spec:
  # The provisioner has no leader election.
  strategy: {type: Recreate}
  selector: {matchLabels: {k8s-app: local-storage}}
  template:
    metadata: {labels: {k8s-app: local-storage}}
    spec:
      serviceAccountName: provisioner
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: provisioner
          image: docker.io/rancher/local-path-provisioner:v0.0.37
          command: [/usr/bin/local-path-provisioner, start]
          args:
            - --namespace=master-local-storage
            - --service-account-name=helper
            - --configmap-name=local-storage
            - --config=/etc/local-storage/config.json
            - --helper-pod-file=/etc/local-storage/helperPod.yaml
            # Zero means that it never gives up, for example on a node that is down for a day.
            - --provisioning-retry-count=0
            - --deletion-retry-count=0
          # With this it also notices a change of helperPod.yaml.
          env: [{name: CONFIG_MOUNT_PATH, value: /etc/local-storage}]
          readinessProbe: {httpGet: {port: 8080, path: /ready}, periodSeconds: 10, timeoutSeconds: 5}
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: config, mountPath: /etc/local-storage, readOnly: true}]
      volumes: [{name: config, configMap: {name: local-storage}}]
