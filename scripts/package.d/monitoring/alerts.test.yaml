# promtool test rules alerts.test.yaml
# Each series is good for half an hour, and then bad.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_leader{instance="a"}', values: 1+0x30 0+0x30}
    alert_rule_test:
      - {alertname: MusterIsDown, eval_time: 29m}
      - alertname: MusterIsDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "critical"}
            exp_annotations: {summary: 'No replica of Muster leads, or none is scraped.'}
  - interval: 1m
    input_series:
      - {series: 'muster_host_health{health="Unhealthy"}', values: 0+0x30 2+0x30}
    alert_rule_test:
      - {alertname: MusterHostsUnhealthy, eval_time: 29m}
      - alertname: MusterHostsUnhealthy
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations: {summary: 'Hosts are unhealthy. See `muster host list --state unhealthy`.'}
  - interval: 1m
    input_series:
      - {series: 'muster_pool_nodes{object_namespace="n",pool="p",kind="wanted"}', values: 3+0x61}
      - {series: 'muster_pool_nodes{object_namespace="n",pool="p",kind="ready"}', values: 3+0x4 2+0x56}
      - {series: 'muster_pool_rollout{object_namespace="n",pool="p",state="Running"}', values: 1+0x30 0+0x30}
    alert_rule_test:
      - {alertname: MusterPoolLacksNodes, eval_time: 29m}
      - alertname: MusterPoolLacksNodes
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "warning", pool: "p", object_namespace: "n"}
            exp_annotations: {summary: 'The pool p has fewer Ready nodes than it should. See `muster pool describe`.'}
  - interval: 1m
    input_series:
      - {series: 'muster_pool_rollout{object_namespace="n",pool="p",state="Stopped"}', values: 0+0x30 1+0x30}
    alert_rule_test:
      - {alertname: MusterRolloutStopped, eval_time: 29m}
      - alertname: MusterRolloutStopped
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "warning", pool: "p", object_namespace: "n"}
            exp_annotations: {summary: 'The rollout of the pool p has stopped. See `muster pool describe`.'}
  - interval: 1m
    input_series:
      - {series: 'muster_pool_repair_withheld{object_namespace="n",pool="p"}', values: 0+0x30 1+0x30}
    alert_rule_test:
      - {alertname: MusterRepairWithheld, eval_time: 29m}
      - alertname: MusterRepairWithheld
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "critical", pool: "p", object_namespace: "n"}
            exp_annotations: {summary: 'A Node of the pool p is not being repaired. See `muster pool describe`.'}
  - interval: 1m
    input_series:
      - {series: 'muster_bmcs{state="error"}', values: 0+0x30 1+0x30}
    alert_rule_test:
      - {alertname: MusterBMCsFailing, eval_time: 29m}
      - alertname: MusterBMCsFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations: {summary: 'BMCs are failing. See `kubectl get bmh -A`.'}
  - interval: 1m
    input_series:
      - {series: 'muster_profile_ready{object_namespace="n",profile="p"}', values: 1+0x30 0+0x30}
    alert_rule_test:
      - {alertname: MusterProfileNotReady, eval_time: 29m}
      - alertname: MusterProfileNotReady
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "warning", profile: "p", object_namespace: "n"}
            exp_annotations: {summary: 'The profile p cannot be installed. See `muster profile list`.'}
  - interval: 1m
    input_series:
      - {series: 'muster_certificate_expiry_seconds{of="site"}', values: 9000000+0x30 1000000+0x30}
    alert_rule_test:
      - {alertname: MusterCertificateExpires, eval_time: 29m}
      - alertname: MusterCertificateExpires
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: "warning", of: "site"}
            exp_annotations: {summary: 'A certificate of the site expires within three weeks.'}
