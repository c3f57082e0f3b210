{{- $service := .Values.service }}
{{- $annotations := deepCopy $service.annotations }}
{{- with .Values.gatewayAPI.serviceAnnotations }}
{{- $_ := set $annotations "holdfast.dev/gateway-annotations" (toJson .) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "holdfast.metadata" (list . (include "holdfast.name" .)) | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  {{- if eq $service.type "LoadBalancer" }}
  {{- range $key := list "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- with get $service $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "holdfast.selector" . | nindent 4 }}
    app.kubernetes.io/component: proxy
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: https}
    {{- range .Values.tcpPorts }}
    - {name: tcp-{{ . }}, port: {{ . }}, targetPort: tcp-{{ . }}}
    {{- end }}
