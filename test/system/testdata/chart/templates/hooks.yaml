apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-delete"}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: check
  annotations: {helm.sh/hook: test}
spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
