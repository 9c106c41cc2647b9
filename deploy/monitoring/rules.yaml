# Prometheus alerting rules for master. They depend on no job name.
# Test them with: promtool test rules rules_test.yaml
groups:
  - name: master
    rules:
      - alert: MasterComponentInBackoff
        # A component is Starting between two failures, so the rule looks at a range of samples.
        expr: |
          max_over_time(master_component_state{state="Backoff"}[2m]) == 1
          unless ignoring (state) master_component_state{state=~"Running|Standby"} == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} fails to start. `master status` there says why."

      - alert: MasterComponentRestarting
        expr: sum without (reason) (increase(master_component_restarts_total{reason!~"Requested|Reconfigured"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} has failed more than 5 times in 15 minutes."

      - alert: MasterNoLeader
        # This metric comes from the Lease, so a stock program counts as a leader even if
        # it is not scraped.
        expr: max by (cluster, component) (master_lease_held) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No process holds the Lease of {{ $labels.component }}, so its work is not being done."

      - alert: MasterLeaderFlapping
        expr: max by (cluster, component) (increase(master_lease_transitions_total[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The Lease of {{ $labels.component }} has changed hands more than 5 times in 30 minutes."

      - alert: MasterSlowDisk
        expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred of etcd's syncs on {{ $labels.instance }} takes over half a second."

      - alert: MasterDatastoreNearQuota
        expr: etcd_mvcc_db_total_size_in_bytes / (etcd_server_quota_backend_bytes > 0) > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The datastore on {{ $labels.instance }} is over 80% of its quota. Delete objects, or raise etcd's quota-backend-bytes."

      - alert: MasterCertificateExpiring
        expr: master_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} certificate {{ $labels.name }} of {{ $labels.instance }} expires within 14 days. See `master certs list`."

      - alert: MasterNoRecentSnapshot
        expr: time() - master_snapshot_last_timestamp_seconds > 2 * (master_snapshot_interval_seconds > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has missed two scheduled snapshots."

      - alert: MasterSnapshotFailed
        expr: master_snapshot_last_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last snapshot on {{ $labels.instance }}, or the command that copies it, failed. `master status` there says why."

      - alert: MasterReloadRefused
        expr: master_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused or undid a reload, and runs its earlier configuration. `master status` there says why."
