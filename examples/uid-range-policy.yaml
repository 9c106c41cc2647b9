# Applies each namespace's UID range, group ranges and SELinux label, as namespace-security
# gives them, to the pods of namespaces labelled master/uid-range=enforce.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: uid-range}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {master/uid-range: enforce}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  variables:
  - name: first
    expression: int(namespaceObject.metadata.annotations['openshift.io/sa.scc.uid-range'].find('^[0-9]+'))
  - name: firstGroup
    expression: |
      int(namespaceObject.metadata.annotations[?'openshift.io/sa.scc.supplemental-groups'].orValue(string(variables.first)).find('[0-9]+'))
  # What a pod sets itself is kept, and checked by the policy below.
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: |
        Object{spec: Object.spec{securityContext: Object.spec.securityContext{
          runAsUser: object.spec.?securityContext.?runAsUser.orValue(variables.first),
          fsGroup: object.spec.?securityContext.?fsGroup.orValue(variables.firstGroup),
          seLinuxOptions: Object.spec.securityContext.seLinuxOptions{
            level: object.spec.?securityContext.?seLinuxOptions.?level.orValue(namespaceObject.metadata.annotations['openshift.io/sa.scc.mcs'])
          }
        }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: uid-range}
spec: {policyName: uid-range}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: uid-range}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {master/uid-range: enforce}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  failurePolicy: Fail
  variables:
  - name: range
    expression: namespaceObject.metadata.annotations['openshift.io/sa.scc.uid-range']
  - name: label
    expression: namespaceObject.metadata.annotations['openshift.io/sa.scc.mcs']
  - name: first
    expression: int(variables.range.find('^[0-9]+'))
  - name: last
    expression: "int(variables.range.find('[0-9]+$')) + (variables.range.contains('/') ? variables.first - 1 : 0)"
  # As in OpenShift, this is a list of ranges, and the UID range stands in if it is absent.
  - name: groups
    expression: namespaceObject.metadata.annotations[?'openshift.io/sa.scc.supplemental-groups'].orValue(variables.range)
  - name: groupBounds
    expression: |
      variables.groups.split(',').map(block, [
        int(block.find('[0-9]+')),
        int(block.trim().find('[0-9]+$')) + (block.contains('/') ? int(block.find('[0-9]+')) - 1 : 0)
      ])
  - name: parts
    expression: "[object.spec] + object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])"
  validations:
  - expression: |
      variables.parts.map(part, part.?securityContext.?runAsUser.orValue(variables.first))
        .all(id, id >= variables.first && id <= variables.last)
    messageExpression: "'runAsUser must be in the range of this namespace, ' + variables.range"
  - expression: |
      ([object.spec.?securityContext.?fsGroup.orValue(variables.groupBounds[0][0])] + object.spec.?securityContext.?supplementalGroups.orValue([]))
        .all(id, variables.groupBounds.exists(bounds, id >= bounds[0] && id <= bounds[1]))
    messageExpression: "'fsGroup and supplementalGroups must be in the groups of this namespace, ' + variables.groups"
  - expression: variables.parts.all(part, part.?securityContext.?seLinuxOptions.?level.orValue(variables.label) == variables.label)
    messageExpression: "'the SELinux level must be that of this namespace, ' + variables.label"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: uid-range}
spec: {policyName: uid-range, validationActions: [Deny]}
