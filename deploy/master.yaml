# master's configuration. Every setting is optional; docs/reference.md lists them.
# Check it with `master config validate --config FILE`, and apply it with
# `systemctl reload master`.
apiVersion: master/v1
kind: MasterConfig

# Listen for other hosts, and name the address at which they reach this one.
# bindAddress: 0.0.0.0
# endpoint: kubernetes.example.com

# Upstream's flags, for etcd, apiserver, controllers and scheduler.
# apiserver:
#   args: {audit-log-maxage: 7}
