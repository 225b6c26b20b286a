# Prometheus rules for flyte-oom. With the Prometheus operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: flyte-oom
    rules:
      # increase() misses what was counted before the first scrape, as in a propeller that has just
      # started. The second line of each expression catches that.
      - alert: FlyteOOMPluginPanicked
        expr: |
          increase(flyte_oom_faults_total{kind="panic"}[15m]) > 0
          or (flyte_oom_faults_total{kind="panic"} > 0 unless last_over_time(flyte_oom_faults_total[1h] offset 15m))
        labels:
          severity: critical
        annotations:
          summary: The OOM plugin panicked.
          description: >-
            {{ $labels.plugin }} on {{ $labels.instance }} recovered from a panic.
            Propeller's log has the stack.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#the-plugin-panicked

      - alert: FlyteOOMPoliciesHaveNoEffect
        expr: |
          increase(flyte_oom_faults_total{kind="unsupported-flyte"}[15m]) > 0
          or (flyte_oom_faults_total{kind="unsupported-flyte"} > 0 unless last_over_time(flyte_oom_faults_total[1h] offset 15m))
        labels:
          severity: critical
        annotations:
          summary: OOM policies do not work with this version of Flyte.
          description: >-
            {{ $labels.plugin }} on {{ $labels.instance }} cannot read what it needs from Flyte,
            so tasks that run out of memory may not grow.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#policies-have-no-effect

      - alert: FlyteOOMMetadataStoreDoesNotAnswer
        expr: |
          increase(flyte_oom_faults_total{kind="metadata-store"}[15m]) > 0
          or (flyte_oom_faults_total{kind="metadata-store"} > 0 unless last_over_time(flyte_oom_faults_total[1h] offset 15m))
        labels:
          severity: warning
        annotations:
          summary: The OOM plugin cannot use Flyte's metadata store.
          description: >-
            {{ $labels.plugin }} on {{ $labels.instance }} failed to read or write there.
            Tasks that need their record of earlier attempts wait for the store.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#the-metadata-store-does-not-answer

      - alert: FlyteOOMRecordIsUnreadable
        expr: |
          increase(flyte_oom_faults_total{kind="unreadable-record"}[15m]) > 0
          or (flyte_oom_faults_total{kind="unreadable-record"} > 0 unless last_over_time(flyte_oom_faults_total[1h] offset 15m))
        labels:
          severity: warning
        annotations:
          summary: A task's record of earlier attempts is unreadable.
          description: >-
            {{ $labels.plugin }} on {{ $labels.instance }} went on without the record,
            so the task may run with less memory than it had grown to.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#a-record-is-unreadable

      - alert: FlyteOOMPrometheusDoesNotAnswer
        expr: |
          increase(flyte_oom_faults_total{kind="prometheus"}[15m]) > 0
          or (flyte_oom_faults_total{kind="prometheus"} > 0 unless last_over_time(flyte_oom_faults_total[1h] offset 15m))
        labels:
          severity: warning
        annotations:
          summary: The OOM plugin cannot query Prometheus.
          description: >-
            A query by {{ $labels.plugin }} on {{ $labels.instance }} failed.
            Without Prometheus, it cannot see how much memory pods use.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#prometheus-does-not-answer

      - alert: FlyteOOMPrometheusHasNoSeries
        expr: |
          increase(flyte_oom_faults_total{kind="no-series"}[15m]) > 0
          or (flyte_oom_faults_total{kind="no-series"} > 0 unless last_over_time(flyte_oom_faults_total[1h] offset 15m))
        labels:
          severity: warning
        annotations:
          summary: Prometheus has no memory series for Flyte's pods.
          description: >-
            {{ $labels.plugin }} on {{ $labels.instance }} got an empty answer from Prometheus,
            so it cannot see how much memory pods use.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#prometheus-has-no-series-for-our-pods

      # The ceilings that are left out are for a task's author to raise.
      - alert: FlyteOOMTasksStopAtACeiling
        expr: |
          sum by (project, domain, resource, ceiling) (
            increase(flyte_oom_stops_total{mode="enforce", ceiling!~"policy|retries|sandbox"}[30m]) > 0
            or (flyte_oom_stops_total{mode="enforce", ceiling!~"policy|retries|sandbox"} > 0 unless last_over_time(flyte_oom_stops_total[1h] offset 30m))
          )
        labels:
          severity: warning
        annotations:
          summary: Tasks need more and have no room to grow.
          description: >-
            In the last 30 minutes, tasks in {{ $labels.project }}/{{ $labels.domain }} ran out of
            {{ $labels.resource }} and stopped growing at the ceiling "{{ $labels.ceiling }}".
            They fail unless one of Flyte's own retries succeeds.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#tasks-stop-at-a-ceiling

      # Set the threshold to suit your workload. Each element of a map task counts.
      - alert: FlyteOOMManyTasksRunOutOfMemory
        expr: sum by (project, domain) (increase(flyte_oom_ooms_total{resource="memory"}[1h])) > 50
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many tasks run out of memory.
          description: >-
            In the last hour, about {{ printf "%.0f" $value }} attempts in
            {{ $labels.project }}/{{ $labels.domain }} ran out of memory.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#many-tasks-run-out-of-memory

      # Learning corrects itself after an eviction, so a few are expected. Set the threshold to suit your workload.
      - alert: FlyteOOMLearningLosesAttempts
        expr: sum by (project, domain, cause) (increase(flyte_oom_lost_to_learning_total{mode="enforce"}[1h])) > 5
        labels:
          severity: warning
        annotations:
          summary: Attempts fail under a size that learning has lowered.
          description: >-
            In the last hour, about {{ printf "%.0f" $value }} attempts in
            {{ $labels.project }}/{{ $labels.domain }} were lost by "{{ $labels.cause }}", and ran again.
          runbook_url: https://github.com/flyte-oom/flyte-oom/blob/main/docs/troubleshooting.md#learning-loses-attempts
