# In a fleet every worker reports the whole store, so the rules take the largest figure and never the sum.

groups:
  - name: swarm
    rules:
      - alert: SwarmDown
        expr: absent(up{job="swarm"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No daemon gives its metrics. The daemons or their store are down."

      - alert: SwarmWorkerDown
        expr: up{job="swarm"} == 0 and on () max(up{job="swarm"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. The other workers take its runs."

      - alert: SwarmStalled
        expr: |
          max by (job) (swarm_queue_depth) > 0
          and max by (job) (sum without (agent) (increase(swarm_iterations_total[15m]))) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Tasks are queued, and no run moves. Check the models and the daily caps with `swarm status`."

      - alert: SwarmQueueLong
        expr: max by (job) (swarm_queue_depth) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 1,000 tasks have yet to start. Raise the limits, or add workers."

      - alert: SwarmNotClaiming
        expr: swarm_ready{check="claims"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot start runs. Its log says why."

      - alert: SwarmBrokerAway
        expr: swarm_ready{check="broker"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the broker. `swarm status` says why."

      - alert: SwarmModelAway
        expr: max by (job) (avg_over_time(swarm_runs_held{reason="model"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Runs wait for a model that does not answer. `swarm status` says why."

      - alert: SwarmModelFailing
        expr: |
          sum by (job, model) (increase(swarm_model_requests_total{outcome!="answered"}[15m])) > 10
          and sum by (job, model) (increase(swarm_model_requests_total{outcome!="answered"}[15m]))
            > 0.25 * sum by (job, model) (increase(swarm_model_requests_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the requests to {{ $labels.model }} fail. A fallback may be doing its work."

      - alert: SwarmQueueOld
        expr: max by (job) (swarm_queue_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A task has waited over an hour to start."

      - alert: SwarmDeadLetters
        expr: max by (job) (swarm_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Tasks were refused. `swarm dead list` shows them, to retry or drop."

      - alert: SwarmTriggersDropping
        expr: max by (job) (increase(swarm_trigger_drops_total[15m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A trigger is over its max_runs, and drops messages. The log names it."

      - alert: SwarmApprovalWaiting
        expr: max by (job) (swarm_approval_age_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A run has waited over half an hour for a person. `swarm approvals` lists the requests."

      - alert: SwarmRunsFailing
        expr: |
          max by (job) (increase(swarm_runs_ended_total{status="failed"}[30m])) > 3
          and max by (job) (increase(swarm_runs_ended_total{status="failed"}[30m]))
            > 0.2 * max by (job) (sum without (status) (increase(swarm_runs_ended_total[30m])))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of runs fail. `swarm runs --status failed` lists them."

      - alert: SwarmDeliveryStuck
        expr: max by (job) (swarm_outbox_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A result or message has waited 15 minutes to be sent. `swarm_outbox_letters` has its lane."

      - alert: SwarmSchedulesLate
        expr: max by (job) (swarm_schedule_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Scheduled runs start over 5 minutes late."

      - alert: SwarmSpendingHigh
        expr: max by (job) (sum without (agent) (increase(swarm_cost_total[1h]))) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Models cost over 10 in the last hour, in the unit of their prices."

      - alert: SwarmModelSlow
        expr: max by (job, model) (histogram_quantile(0.9, rate(swarm_model_seconds_bucket[15m]))) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the calls to {{ $labels.model }} take over 2 minutes."

      - alert: SwarmEventLoopSlow
        expr: histogram_quantile(0.9, rate(swarm_event_loop_lag_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of CPU, or a plugin blocks it. In a fleet it may lose its runs."
