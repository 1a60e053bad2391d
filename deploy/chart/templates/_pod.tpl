{{/* A pod template up to the end of its one container, which the caller goes on with. From (list $ COMPONENT). */}}
{{- define "sojourn.pod" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $values := $root.Values }}
{{- $own := get $values $component -}}
metadata:
  labels:
    {{- merge (include "sojourn.labels" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/files" (include "sojourn.files" $root | sha256sum)) $values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- with $own.pod }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with $values.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  automountServiceAccountToken: false
  # Service links would add variables that look like settings, such as SOJOURN_KAFKA_PORT.
  enableServiceLinks: false
  restartPolicy: {{ has $component (list "migrate" "refit") | ternary "Never" "Always" }}
  # Every command stops within ten seconds of SIGTERM.
  terminationGracePeriodSeconds: 30
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    - name: files
      configMap:
        name: {{ include "sojourn.name" $root }}-{{ eq $component "migrate" | ternary "migrate" "files" }}
    {{- range $index, $name := $values.secretFiles }}
    - name: secret-{{ $index }}
      secret:
        secretName: {{ quote $name }}
        defaultMode: 288 # 0440: libpq refuses a key that everyone can read
    {{- end }}
  containers:
    - name: {{ $component }}
      {{- with $values.image }}
      image: {{ empty .digest | ternary (print .repository ":" (.tag | default $root.Chart.AppVersion)) (print .repository "@" .digest) | quote }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      env:
        {{- include "sojourn.env" . | nindent 8 }}
      resources:
        {{- toYaml $own.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: files
          mountPath: /etc/sojourn/files
          readOnly: true
        {{- range $index, $name := $values.secretFiles }}
        - name: secret-{{ $index }}
          mountPath: /etc/sojourn/secrets/{{ $name }}
          readOnly: true
        {{- end }}
      command: [sojourn]
{{- end }}
