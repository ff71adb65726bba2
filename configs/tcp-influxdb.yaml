# Devices that send JSON over TCP, a line at a time, to InfluxDB 1. Set METER_PASSWORD, and list your own devices. To try it:
#   printf '%s\n' "uid:meter-7:$METER_PASSWORD" '{"power":1.5}' | socat - TCP:127.0.0.1:8094
inputs:
  meters:
    type: tcp
    listen: ${LISTEN:-:8094}
    devices:
      meter-7: ${METER_PASSWORD}
routes:
  - {topic: "devices/{device}", format: json, measurement: meter}
sinks:
  influxdb:
    type: influxdb
    version: 1
    url: ${INFLUX_URL:-http://127.0.0.1:8086}
    database: ${INFLUX_DATABASE:-site}
