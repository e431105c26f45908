# A whole cluster on one machine, fed with simulated clicks. docs/deploy.md says how to start it.
name: freshet

x-freshet: &freshet
  image: freshet:0.1.0
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # A clean stop may take two minutes.
  stop_grace_period: 130s

x-shard: &shard
  <<: *freshet
  environment:
    FRESHET_SHARD_TOKEN: ${FRESHET_SHARD_TOKEN:?Put a token in .env, as docs/deploy.md shows}
  healthcheck:
    test: [CMD, node, -e, "net.connect(7001, '127.0.0.1', () => process.exit(0))"]
    interval: 10s
    start_period: 5m

x-pipeline: &pipeline
  <<: *freshet
  environment:
    KAFKA_BROKERS: kafka:9092
    FRESHET_SHARDS: shard-0:7001,shard-1:7001
    FRESHET_HOST: 0.0.0.0
    FRESHET_SHARD_TOKEN: ${FRESHET_SHARD_TOKEN:?Put a token in .env, as docs/deploy.md shows}
    FRESHET_API_TOKEN: ${FRESHET_API_TOKEN:?Put a token in .env, as docs/deploy.md shows}
  volumes: [./pipeline.yaml:/etc/freshet/pipeline.yaml:ro]
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 10s
    start_period: 1m

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://kafka:9092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The producer never ends, so each partition is cut at about 1 GB.
      KAFKA_LOG_RETENTION_BYTES: 1000000000
      KAFKA_LOG_SEGMENT_BYTES: 100000000
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, kafka:9092, --list]
      interval: 15s
      start_period: 2m

  # Builds the image, and creates the topic, which a trainer never does.
  topic:
    <<: *freshet
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    pull_policy: build
    restart: "no"
    command: produce --simulate --brokers kafka:9092 --topic impressions --partitions 4 --examples 1
    depends_on:
      kafka: { condition: service_healthy }

  producer:
    <<: *freshet
    command: produce --simulate --brokers kafka:9092 --topic impressions --rate 2000
    depends_on:
      topic: { condition: service_completed_successfully }

  shard-0:
    <<: *shard
    command: shard --index 0 --of 2 --listen 0.0.0.0:7001 --state /var/lib/freshet
    volumes: [shard-0:/var/lib/freshet]

  shard-1:
    <<: *shard
    command: shard --index 1 --of 2 --listen 0.0.0.0:7001 --state /var/lib/freshet
    volumes: [shard-1:/var/lib/freshet]

  trainer:
    <<: *pipeline
    command: run /etc/freshet/pipeline.yaml
    deploy: { replicas: 2 }
    # A label join spills to /tmp. Each trainer gets a volume of its own.
    volumes: [./pipeline.yaml:/etc/freshet/pipeline.yaml:ro, /tmp]
    # The status page. Each trainer takes one port of the range.
    ports: [127.0.0.1:9464-9471:9464]
    # Compose stops in the reverse order, so the last checkpoints are aligned.
    depends_on:
      topic: { condition: service_completed_successfully }
      shard-0: { condition: service_healthy }
      shard-1: { condition: service_healthy }

  server:
    <<: *pipeline
    command: serve /etc/freshet/pipeline.yaml
    ports: [127.0.0.1:8080:8080, 127.0.0.1:8081:8081]
    depends_on:
      shard-0: { condition: service_healthy }
      shard-1: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: [127.0.0.1:9090:9090]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Put a password in .env, as docs/deploy.md shows}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/freshet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      PROMETHEUS_URL: http://prometheus:9090
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: [127.0.0.1:3000:3000]

volumes: { kafka: {}, shard-0: {}, shard-1: {}, prometheus: {}, grafana: {} }
