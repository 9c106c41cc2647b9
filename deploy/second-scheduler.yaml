# Two replicas of master as a second scheduler, for pods with
# `schedulerName: second-scheduler`. It works in any cluster. Set the image first.
apiVersion: v1
kind: Namespace
metadata: {name: second-scheduler}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: scheduler, namespace: second-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: second-scheduler}
subjects: [{kind: ServiceAccount, name: scheduler, namespace: second-scheduler}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: second-scheduler-volumes}
subjects: [{kind: ServiceAccount, name: scheduler, namespace: second-scheduler}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
---
# The status port needs this role to verify client certificates.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: second-scheduler, namespace: kube-system}
subjects: [{kind: ServiceAccount, name: scheduler, namespace: second-scheduler}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lease, namespace: second-scheduler}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [second-scheduler], verbs: [get, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lease, namespace: second-scheduler}
subjects: [{kind: ServiceAccount, name: scheduler, namespace: second-scheduler}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lease}
---
# This FlowSchema lets the scheduler renew its Lease while the API server is busy.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: second-scheduler-leader-election}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 100
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {name: scheduler, namespace: second-scheduler}}]
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], namespaces: [second-scheduler], verbs: [get, create, update]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config, namespace: second-scheduler}
data:
  master.yaml: |
    components: [scheduler]
    bindAddress: 0.0.0.0
    scheduler:
      configFile: scheduler.yaml
      leaderElection: {resourceNamespace: second-scheduler, resourceName: second-scheduler}
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles: [{schedulerName: second-scheduler}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scheduler, namespace: second-scheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app: second-scheduler}
  template:
    metadata:
      labels: {app: second-scheduler}
    spec:
      serviceAccountName: scheduler
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app: second-scheduler}
      containers:
      - name: master
        image: localhost/master
        imagePullPolicy: IfNotPresent
        args: [start, --config, /etc/master/master.yaml, --data-dir, /var/lib/master]
        ports: [{name: status, containerPort: 8444}]
        livenessProbe:
          httpGet: {scheme: HTTPS, port: status, path: /livez}
        # A standby is ready too.
        readinessProbe:
          httpGet: {scheme: HTTPS, port: status, path: /readyz}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /etc/master, readOnly: true}
        - {name: data, mountPath: /var/lib/master}
      volumes:
      - {name: config, configMap: {name: config}}
      - {name: data, emptyDir: {}}
