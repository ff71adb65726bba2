# Sparkplug B edge nodes, from an MQTT broker to InfluxDB 3. Set INFLUX_TOKEN, and any other variable
# whose default does not fit. With SPARKPLUG_HOST set to the primary host ID that the nodes wait for,
# they keep their data while the agent is away; leave it unset if a SCADA system is that host.
inputs:
  plant:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}
    username: ${MQTT_USERNAME:-}
    password: ${MQTT_PASSWORD:-}
    sparkplug_host: ${SPARKPLUG_HOST:-}
routes:
  - {topic: "spBv1.0/#", format: sparkplug}
sinks:
  influxdb:
    type: influxdb
    version: 3
    url: ${INFLUX_URL:-http://127.0.0.1:8181}
    database: ${INFLUX_DATABASE:-sparkplug}
    token: ${INFLUX_TOKEN}
