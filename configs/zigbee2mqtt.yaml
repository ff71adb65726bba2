# Zigbee2MQTT's devices, by their friendly names. For names with a slash, add a route with one more level.
inputs:
  local:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}

routes:
  - topic: "zigbee2mqtt/{device}"
    format: json
    measurement: zigbee
    time_field: last_seen # Sent if advanced.last_seen is set; otherwise the receive time stands.
    drop: ["update_*", "device_*"]

sinks:
  readings:
    type: file
    dir: data/readings
