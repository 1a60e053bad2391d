{{- $this := list $ "migrate" -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "sojourn.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "0"
    # A failed one stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ int .Values.migrate.activeDeadlineSeconds }}
  template:
    {{- include "sojourn.pod" $this | nindent 4 }}
          args:
            - migrate
            {{- if .Values.domain.adopt }}
            - --adopt-domain
            {{- end }}
            {{- range .Values.database.readers }}
            - {{ print "--reader=" . | quote }}
            {{- end }}
