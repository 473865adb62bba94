# Prometheus alert rules, for a scrape job named `cholewise`. docs/runbook.md has a section for each.
# Every service reports the same figures from the database, so the rules take the worst and alert once.
groups:
  - name: cholewise
    rules:
      - alert: CholewiseDown
        expr: up{job="cholewise"} == 0 or absent(up{job="cholewise"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer, or the scrape's token has expired.

      - alert: CholewiseDatabaseDown
        expr: min(cholewise_database_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database does not answer. Messages are not being acknowledged.

      - alert: CholewiseTurningAway
        expr: sum(increase(cholewise_turned_away_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The database is refusing writes. Its disk may be full.

      - alert: CholewiseBrokerDown
        expr: min(cholewise_relay_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Work cannot be handed to the workers. Messages are still stored.

      - alert: CholewiseAdviceLate
        expr: max(cholewise_oldest_pending_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Advice has been pending for {{ $value | humanizeDuration }}.

      - alert: CholewiseParked
        expr: max(cholewise_parked_encounters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} encounters could not be assessed and have no advice."

      - alert: CholewiseFeedSilent
        expr: time() - max(cholewise_last_message_timestamp_seconds) > 15 * 60
        labels: {severity: critical}
        annotations:
          summary: No message has been stored for {{ $value | humanizeDuration }}.

      # After two weeks a sender counts as retired.
      - alert: CholewiseSenderSilent
        expr: (time() - max by (sender) (cholewise_last_message_timestamp_seconds) > 6 * 3600) < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sender }} has been silent for {{ $value | humanizeDuration }}."

      - alert: CholewiseAcksSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(cholewise_ack_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One ACK in a hundred takes over a second.

      - alert: CholewiseServerErrors
        expr: sum(rate(cholewise_http_seconds_count{status=~"5.*"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: HTTP requests keep failing.

      - alert: CholewiseRefusals
        expr: sum(increase(cholewise_refusals_total[10m])) > 50
        labels: {severity: warning}
        annotations:
          summary: Many requests or connections are being refused.

      - alert: CholewiseTrailBroken
        expr: max(cholewise_checkpoint_mismatch) > 0
        labels: {severity: critical}
        annotations:
          summary: The audit trail contradicts a signed checkpoint.

      # The second half fires when a service can read the database but not its checkpoints.
      - alert: CholewiseCheckpointsStalled
        expr: >
          (cholewise_checkpoint_uncovered_events > 0 and time() - cholewise_checkpoint_timestamp_seconds > 300)
          or (cholewise_database_up == 1 unless cholewise_checkpoint_mismatch)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The audit trail is growing, and no checkpoint is being signed.

      - alert: CholewiseOutboundStalled
        expr: max(cholewise_oldest_outbound_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: The HL7 receiver is not acknowledging advice, so the record may show outdated advice.
