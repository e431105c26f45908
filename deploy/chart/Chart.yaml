apiVersion: v2
name: freshet
description: One Freshet pipeline, which learns from a Kafka topic and serves predictions
type: application
version: 0.1.0
appVersion: 0.1.0
# For the pod-index label, and for preStop's sleep.
kubeVersion: ">=1.30.0-0"
