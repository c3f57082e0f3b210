{{- if and .Values.gatewayAPI.enabled .Values.gatewayAPI.createClass }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayAPI.className | quote }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
spec:
  controllerName: {{ .Values.gatewayAPI.controllerName | quote }}
{{- end }}
