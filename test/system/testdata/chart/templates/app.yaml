# Like many charts, this one leaves the namespace to Helm.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: app}]}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: first}
