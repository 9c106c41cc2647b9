apiVersion: v2
name: shop
version: 1.0.0
kubeVersion: ">=1.37.0-0"
