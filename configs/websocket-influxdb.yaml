# Devices that send JSON over WebSocket, to InfluxDB 1. Set METER_PASSWORD, and list your own devices. To try it:
#   open ws://127.0.0.1:8081/?u=meter-7&p=PASSWORD and send {"power":1.5}
inputs:
  meters:
    type: websocket
    listen: ${LISTEN:-:8081}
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
