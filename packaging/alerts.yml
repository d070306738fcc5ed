# Example alerts for Prometheus, whose job for the servers is named freshet.
groups:
  - name: freshet
    rules:
      - alert: FreshetDown
        expr: up{job="freshet"} == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: FreshetRefusesWrites
        expr: freshet_taking_writes == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The disk of {{ $labels.instance }} is full or has failed"}
      - alert: FreshetBucketsUnavailable
        expr: freshet_damaged_buckets + freshet_cluster_leaderless_buckets > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $value }} buckets are damaged or have no leader"}
      - alert: FreshetBucketsRefuseWrites
        expr: freshet_cluster_unwritable_buckets > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $value }} buckets have too few replicas in sync"}
      - alert: FreshetEtcdFails
        expr: freshet_cluster_etcd_full == 1 or freshet_cluster_has_lease == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "etcd is full, or {{ $labels.instance }} has no lease in it"}
      - alert: FreshetRowsetsDamaged
        expr: freshet_damaged_rowsets > 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $value }} damaged rowsets of {{ $labels.instance }} are not repaired"}
      - alert: FreshetDiskFillsUp
        expr: freshet_disk_free_bytes / freshet_disk_bytes < 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} has under 10% of its disk left"}
      - alert: FreshetReplicasLag
        expr: freshet_cluster_lagging_replicas > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} replicas are out of sync"}
      - alert: FreshetBackgroundFails
        expr: freshet_background_failures > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Background work of {{ $labels.instance }} keeps failing"}
      - alert: FreshetTieringFails
        expr: freshet_tiering_failing == 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.table }} does not reach the lake, so its log grows"}
      - alert: FreshetQueryFails
        expr: freshet_stream_failing == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The query into {{ $labels.sink }} is retrying or has stopped"}
      - alert: FreshetPipelineFails
        expr: freshet_pipeline_failing == 1 or freshet_pipeline_lag_seconds > 300
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.pipeline }} is failing or behind, and its source keeps its log"}
