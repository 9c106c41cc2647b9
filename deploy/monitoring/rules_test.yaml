rule_files: [rules.yaml]
evaluation_interval: 30s

tests:
  - name: a component that keeps failing, and one that recovers
    interval: 30s
    input_series:
      # The scheduler is in Backoff on every other scrape.
      - {series: 'master_component_state{instance="a",component="scheduler",state="Backoff"}', values: 0 1 0 1 0 1 0}
      - {series: 'master_component_state{instance="a",component="scheduler",state="Running"}', values: 0x6}
      - {series: 'master_component_state{instance="b",component="scheduler",state="Backoff"}', values: 0 1 0x4}
      - {series: 'master_component_state{instance="b",component="scheduler",state="Standby"}', values: 1 0 1x4}
    alert_rule_test:
      - {alertname: MasterComponentInBackoff, eval_time: 30s}
      - alertname: MasterComponentInBackoff
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, component: scheduler, state: Backoff}
            exp_annotations: {summary: "scheduler on a fails to start. `master status` there says why."}

  - name: restarts on request are no failures
    interval: 1m
    input_series:
      - {series: 'master_component_restarts_total{instance="a",component="scheduler",reason="Panic"}', values: 0+1x15}
      - {series: 'master_component_restarts_total{instance="a",component="controllers",reason="Requested"}', values: 0+1x15}
    alert_rule_test:
      - alertname: MasterComponentRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, component: scheduler}
            exp_annotations: {summary: scheduler on a has failed more than 5 times in 15 minutes.}

  - name: a stock scheduler leads while ours is broken, and then dies
    interval: 1m
    input_series:
      - {series: 'master_component_leader{instance="a",component="scheduler"}', values: 0x10}
      - {series: 'master_lease_held{instance="a",component="scheduler"}', values: 1x5 0x4}
      # A unit that is cut off from the API server sees no leader.
      - {series: 'master_lease_held{instance="b",component="scheduler"}', values: 0x10}
    alert_rule_test:
      - {alertname: MasterNoLeader, eval_time: 5m}
      - alertname: MasterNoLeader
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, component: scheduler}
            exp_annotations: {summary: "No process holds the Lease of scheduler, so its work is not being done."}

  - name: a handover that three masters see is still one
    interval: 10m
    input_series:
      - {series: 'master_lease_transitions_total{instance="a",component="controllers"}', values: 0+1x3}
      - {series: 'master_lease_transitions_total{instance="b",component="controllers"}', values: 0+1x3}
      - {series: 'master_lease_transitions_total{instance="c",component="controllers"}', values: 0+1x3}
      - {series: 'master_lease_transitions_total{instance="a",component="scheduler"}', values: 0+4x3}
    alert_rule_test:
      - alertname: MasterLeaderFlapping
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, component: scheduler}
            exp_annotations: {summary: The Lease of scheduler has changed hands more than 5 times in 30 minutes.}

  - name: the datastore
    interval: 1m
    input_series:
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{instance="slow",le="0.512"}', values: 0+90x20}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{instance="slow",le="1.024"}', values: 0+100x20}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{instance="slow",le="+Inf"}', values: 0+100x20}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{instance="quick",le="0.008"}', values: 0+100x20}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{instance="quick",le="+Inf"}', values: 0+100x20}
      - {series: 'etcd_mvcc_db_total_size_in_bytes{instance="filling"}', values: 70+1x20}
      - {series: 'etcd_server_quota_backend_bytes{instance="filling"}', values: 100x20}
      - {series: 'etcd_mvcc_db_total_size_in_bytes{instance="no quota"}', values: 70+1x20}
      - {series: 'etcd_server_quota_backend_bytes{instance="no quota"}', values: 0x20}
    alert_rule_test:
      - alertname: MasterSlowDisk
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow}
            exp_annotations: {summary: One in a hundred of etcd's syncs on slow takes over half a second.}
      - {alertname: MasterDatastoreNearQuota, eval_time: 10m}
      - alertname: MasterDatastoreNearQuota
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: filling}
            exp_annotations: {summary: "The datastore on filling is over 80% of its quota. Delete objects, or raise etcd's quota-backend-bytes."}

  - name: upkeep
    interval: 1m
    input_series:
      # The clock of these tests begins at 0.
      - {series: 'master_certificate_expiry_timestamp_seconds{instance="a",kind="authority",name="client-ca"}', values: 86400x60}
      - {series: 'master_certificate_expiry_timestamp_seconds{instance="a",kind="managed",name="apiserver"}', values: 31536000x60}
      - {series: 'master_snapshot_last_timestamp_seconds{instance="stalled"}', values: 0x60}
      - {series: 'master_snapshot_interval_seconds{instance="stalled"}', values: 600x60}
      - {series: 'master_snapshot_last_successful{instance="stalled"}', values: 1x10 0x50}
      - {series: 'master_snapshot_last_timestamp_seconds{instance="current"}', values: 0+60x60}
      - {series: 'master_snapshot_interval_seconds{instance="current"}', values: 600x60}
      - {series: 'master_snapshot_last_successful{instance="current"}', values: 1x60}
      - {series: 'master_snapshot_last_timestamp_seconds{instance="turned off"}', values: 0x60}
      - {series: 'master_snapshot_interval_seconds{instance="turned off"}', values: 0x60}
      - {series: 'master_config_last_reload_successful{instance="a"}', values: 1x30 0x30}
    alert_rule_test:
      - alertname: MasterCertificateExpiring
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: authority, name: client-ca}
            exp_annotations: {summary: "The authority certificate client-ca of a expires within 14 days. See `master certs list`."}
      - {alertname: MasterNoRecentSnapshot, eval_time: 20m}
      - alertname: MasterNoRecentSnapshot
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: stalled}
            exp_annotations: {summary: stalled has missed two scheduled snapshots.}
      - alertname: MasterSnapshotFailed
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: stalled}
            exp_annotations: {summary: "The last snapshot on stalled, or the command that copies it, failed. `master status` there says why."}
      - {alertname: MasterReloadRefused, eval_time: 30m}
      - alertname: MasterReloadRefused
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused or undid a reload, and runs its earlier configuration. `master status` there says why."}
