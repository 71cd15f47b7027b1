# Prometheus alert rules for Muster. Every replica reports the whole site, so each rule takes one of their answers.
groups:
  - name: muster
    rules:
      - alert: MusterIsDown
        expr: 'absent(muster_leader == 1)'
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'No replica of Muster leads, or none is scraped.'
      - alert: MusterHostsUnhealthy
        expr: 'max(muster_host_health{health="Unhealthy"}) > 0'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Hosts are unhealthy. See `muster host list --state unhealthy`.'
      - alert: MusterPoolLacksNodes
        expr: 'max by (object_namespace, pool) (muster_pool_nodes{kind="wanted"}) > max by (object_namespace, pool) (muster_pool_nodes{kind="ready"}) unless on (object_namespace, pool) muster_pool_rollout{state="Running"} == 1'
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: 'The pool {{ $labels.pool }} has fewer Ready nodes than it should. See `muster pool describe`.'
      - alert: MusterRolloutStopped
        expr: 'max by (object_namespace, pool) (muster_pool_rollout{state="Stopped"}) == 1'
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'The rollout of the pool {{ $labels.pool }} has stopped. See `muster pool describe`.'
      - alert: MusterRepairWithheld
        expr: 'max by (object_namespace, pool) (muster_pool_repair_withheld) == 1'
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'A Node of the pool {{ $labels.pool }} is not being repaired. See `muster pool describe`.'
      - alert: MusterBMCsFailing
        expr: 'max(muster_bmcs{state="error"}) > 0'
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'BMCs are failing. See `kubectl get bmh -A`.'
      - alert: MusterProfileNotReady
        expr: 'max by (object_namespace, profile) (muster_profile_ready) == 0'
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: 'The profile {{ $labels.profile }} cannot be installed. See `muster profile list`.'
      - alert: MusterCertificateExpires
        expr: 'min by (of, object_namespace, cluster) (muster_certificate_expiry_seconds) - time() < 21 * 86400'
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'A certificate of the {{ $labels.of }} expires within three weeks.'
