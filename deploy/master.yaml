# master's configuration. Every setting is optional, and
# /usr/share/doc/master/docs/reference.md lists them. Check this file with
# `master config validate`.
apiVersion: master/v1
kind: MasterConfig

# Listen for other hosts, and name the address at which they reach this one.
# A change of bindAddress needs `systemctl restart master`.
# bindAddress: 0.0.0.0
# endpoint: kubernetes.example.com

# Upstream's flags, for etcd, apiserver, controllers and scheduler.
# Apply these, and most other settings, with `systemctl reload master`.
# apiserver:
#   args: {audit-log-maxage: 7}
