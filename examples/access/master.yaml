# Single sign-on and an audit log. docs/access.md has the steps.
apiVersion: master/v1
kind: MasterConfig
apiserver:
  args:
    # OIDC. A path in args is not relative to this file, so write it in full.
    authentication-config: /etc/master/authentication.yaml
    # The audit log, in up to 11 files of 100 MB.
    audit-policy-file: /etc/master/audit-policy.yaml
    audit-log-path: /var/log/master/audit.log
    audit-log-maxsize: 100
    audit-log-maxbackup: 10
