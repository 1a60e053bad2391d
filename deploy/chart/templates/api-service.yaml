{{- if .Values.api.enabled }}
{{- $this := list $ "api" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "sojourn.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "sojourn.selector" $this | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.api.port }}
      targetPort: http
{{- end }}
