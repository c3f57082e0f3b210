{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "holdfast.metadata" (list . (include "holdfast.name" .)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "holdfast.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8080
        - port: 8443
        {{- range .Values.tcpPorts }}
        - port: {{ . }}
        {{- end }}
        {{- if .Values.gatewayAPI.enabled }}
        - {port: 20000, endPort: 29999}
        {{- end }}
        {{- if or .Values.webhook.enabled .Values.sharder.enabled }}
        # No selector can name the API server.
        - port: 9443
        {{- end }}
    - ports: [{port: 10254}, {port: 10255}]
      from:
        - podSelector:
            matchLabels:
              {{- include "holdfast.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: 10254}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
