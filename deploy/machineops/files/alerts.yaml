groups:
  - name: machineops
    rules:
      - alert: MachineopsHasNoLeader
        expr: absent(machineops_leader{job=~".*machineops.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads, so no operation makes progress.
          description: Run `kubectl machine doctor`, and read the logs of the operator's pods.
      - alert: MachineopsOperationFailed
        # A counter starts at 1, and increase() misses that first failure.
        expr: |
          (
            machineops_operations_finished_total{job=~".*machineops.*", phase="Failed", reason!="Cancelled"}
            unless machineops_operations_finished_total offset 15m
          ) or increase(machineops_operations_finished_total{job=~".*machineops.*", phase="Failed", reason!="Cancelled"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} failed as {{ $labels.reason }}.
          description: Run `kubectl machine status`, then `kubectl machine describe` for the host.
      - alert: MachineopsStepIsSlow
        expr: machineops_oldest_step_seconds{job=~".*machineops.*"} > 3600
        labels: {severity: warning}
        annotations:
          summary: A step {{ $labels.step }} has run for over an hour.
          description: Run `kubectl machine status`, then `kubectl machine describe` for the host.
      - alert: MachineopsHostsUnreachable
        expr: machineops_unreachable_hosts{job=~".*machineops.*"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Hosts cannot be used, as {{ $labels.reason }}."
          description: Run `kubectl machine doctor`, which names them.
      - alert: MachineopsHostsQuarantined
        expr: machineops_hosts{job=~".*machineops.*", state="Quarantined"} > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} Hosts have been set aside for a day."
          description: After the repair, run `kubectl machine host offer`.
      - alert: MachineopsNoSpareHost
        expr: machineops_free_hosts{job=~".*machineops.*"} == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The class {{ $labels.class }} has no free Host, so a dead server has no spare.
          description: Add and offer a Host, or release one.
