# Devices that send JSON over HTTP, to InfluxDB 1. Set METER_PASSWORD, and list your own devices. To try it:
#   curl -u "meter-7:$METER_PASSWORD" -d '{"power":1.5}' http://127.0.0.1:8080/
inputs:
  meters:
    type: http
    listen: ${LISTEN:-:8080}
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
