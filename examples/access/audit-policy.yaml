# Records who did what, and never the content of a Secret or a token. The first rule that matches counts.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
# Every use of a Secret, whoever makes it.
- level: Metadata
  resources: [{resources: [secrets]}]
# What an idle cluster does all day: probes, renewals of Leases, and Events.
- level: None
  nonResourceURLs: [/healthz*, /livez*, /readyz*, /version]
- level: None
  verbs: [get, update]
  resources: [{group: coordination.k8s.io, resources: [leases]}]
- level: None
  resources: [{resources: [events]}, {group: events.k8s.io}]
# Reads by nodes and by the control plane.
- level: None
  verbs: [get, list, watch]
  userGroups: ["system:nodes", "system:serviceaccounts:kube-system"]
- level: None
  verbs: [get, list, watch]
  users: ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]
# Changes of rights, with what was asked for.
- level: Request
  verbs: [create, update, patch, delete, deletecollection]
  resources: [{group: rbac.authorization.k8s.io}]
# Everything else, without bodies.
- level: Metadata
