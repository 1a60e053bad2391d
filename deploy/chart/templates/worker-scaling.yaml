{{- if .Values.keda.enabled }}
{{- $keda := .Values.keda }}
{{- if gt (int $keda.minReplicas) (int $keda.maxReplicas) }}
{{- fail "keda.minReplicas is above keda.maxReplicas. Lower the one or raise the other." }}
{{- end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "sojourn.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "sojourn.name" . }}-worker
  minReplicaCount: {{ $keda.minReplicas }}
  maxReplicaCount: {{ $keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Workers that keep up have no lag however busy they are, so they go one at a time.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers:
    - type: kafka
      metadata:
        {{- merge (deepCopy $keda.metadata) (dict
          "bootstrapServers" .Values.kafka.bootstrapServers
          "consumerGroup" .Values.kafka.groupId
          "topic" .Values.kafka.topic
          "lagThreshold" (toJson $keda.lagThreshold)
          "offsetResetPolicy" "earliest"
        ) | toYaml | nindent 8 }}
      {{- with $keda.triggerAuthentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
