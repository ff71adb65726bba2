# A durable buffer in front of InfluxDB 1. Set WRITER_PASSWORD, and point clients of any version at port 8080,
# with the database or bucket "site" and the user writer, or the token writer:PASSWORD.
inputs:
  writers:
    type: http
    listen: ${LISTEN:-:8080}
    users:
      writer: ${WRITER_PASSWORD}
routes:
  - {topic: influx/site, format: influx}
sinks:
  influxdb:
    type: influxdb
    version: 1
    url: ${INFLUX_URL:-http://127.0.0.1:8086}
    database: ${INFLUX_DATABASE:-site}
