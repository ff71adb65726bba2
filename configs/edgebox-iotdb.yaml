# EdgeBox gateways, from an MQTT broker to Apache IoTDB, where each point becomes the series
# root.{site}.{gateway}_{device}.{point}. Set IOTDB_PASSWORD, and any other variable whose default
# does not fit.
inputs:
  site:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}
    username: ${MQTT_USERNAME:-}
    password: ${MQTT_PASSWORD:-}
routes:
  - {topic: "edgeData/+", format: edgebox}
sinks:
  iotdb:
    type: iotdb
    url: ${IOTDB_URL:-iotdb://127.0.0.1:6667}
    username: ${IOTDB_USERNAME:-root}
    password: ${IOTDB_PASSWORD}
