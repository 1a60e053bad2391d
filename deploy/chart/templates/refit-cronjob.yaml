{{- $this := list $ "refit" -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "sojourn.metadata" $this | nindent 2 }}
spec:
  schedule: {{ quote .Values.refit.schedule }}
  suspend: {{ .Values.refit.suspend }}
  # This only saves pods: a lease in the database is what keeps two refits apart.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- include "sojourn.labels" $this | nindent 8 }}
    spec:
      # The next run tries again, after a wait that grows with each failure.
      backoffLimit: 0
      activeDeadlineSeconds: {{ int .Values.refit.activeDeadlineSeconds }}
      template:
        {{- include "sojourn.pod" $this | nindent 8 }}
              args: [refit, --if-due]
