# KairosDB or Predix Time Series JSON, as GE's Proficy and Predix Edge publish it.
inputs:
  local:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}

routes:
  - {topic: "timeseries/#", format: kairosdb}

sinks:
  readings:
    type: file
    dir: data/readings
