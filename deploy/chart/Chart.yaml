apiVersion: v2
name: sojourn
description: Purchase, offer and return-visit scores from a Kafka stream of searches and clicks
type: application
version: 0.1.0
appVersion: 0.1.0
