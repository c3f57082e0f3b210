{{- $name := include "holdfast.name" . }}
{{- $proxy := .Values.proxy }}
{{- $mode := ternary "data-plane" "all" (eq .Values.topology "split") }}
{{- $workload := dict "root" . "name" $name "component" "proxy" "mode" $mode "values" $proxy }}
apiVersion: apps/v1
kind: {{ $proxy.kind }}
metadata:
  {{- include "holdfast.metadata" (list . $name) | nindent 2 }}
spec:
  {{- if and (eq $proxy.kind "Deployment") (not $proxy.autoscaling.enabled) }}
  replicas: {{ $proxy.replicas }}
  {{- end }}
  {{ ternary "strategy" "updateStrategy" (eq $proxy.kind "Deployment") }}:
    type: RollingUpdate
    {{- if $proxy.hostPorts }}
    # Two Pods cannot hold one node's ports, so the old one must go first.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  {{- include "holdfast.pods" $workload | nindent 2 }}
{{- if eq $proxy.kind "Deployment" }}
{{- include "holdfast.disruptionBudget" $workload }}
{{- end }}
{{- if $proxy.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "holdfast.metadata" (list . $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $proxy.autoscaling.minReplicas }}
  maxReplicas: {{ $proxy.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $proxy.autoscaling.targetCPUUtilizationPercentage }}}
{{- end }}
