# Tasmota devices, from an MQTT broker to InfluxDB 3. Set INFLUX_TOKEN, and any other variable whose
# default does not fit.
inputs:
  home:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}
    username: ${MQTT_USERNAME:-}
    password: ${MQTT_PASSWORD:-}
routes:
  - topic: "tele/#"
    format: tasmota
    # Tasmota prints local time with no zone. Name the devices' zone, such as Europe/Berlin.
    timezone: ${DEVICE_TIMEZONE:-}
sinks:
  influxdb:
    type: influxdb
    version: 3
    url: ${INFLUX_URL:-http://127.0.0.1:8181}
    database: ${INFLUX_DATABASE:-tasmota}
    token: ${INFLUX_TOKEN}
