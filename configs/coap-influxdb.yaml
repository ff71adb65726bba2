# Devices that send JSON over CoAP, to InfluxDB 1. Set METER_PASSWORD, and list your own devices. To try it:
#   coap-client-notls -m post -e '{"power":1.5}' "coap://127.0.0.1/?u=meter-7&p=$METER_PASSWORD"
inputs:
  meters:
    type: coap
    listen: ${LISTEN:-:5683}
    # For DTLS, with the passwords as pre-shared keys: psk: true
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
