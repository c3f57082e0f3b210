{{- if eq .Values.topology "split" }}
{{- $name := include "holdfast.controllerName" . }}
{{- $workload := dict "root" . "name" $name "component" "control-plane" "mode" "control-plane" "values" .Values.controlPlane }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "holdfast.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: {{ .Values.controlPlane.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- include "holdfast.pods" $workload | nindent 2 }}
{{- include "holdfast.disruptionBudget" $workload }}
{{- end }}
