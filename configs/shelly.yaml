# Shelly relays, meters and sensors.
inputs:
  local:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}

routes:
  # Generation 2 and later, with "RPC status notifications over MQTT" on.
  - topic: "{device}/events/rpc"
    format: json
    measurement: shelly
    records: "params.{component}"
    time_field: params_ts
    tag_keys: component # An event names its own.
    drop: [id, ts, "*by_minute*", "*minute_ts"]
  # Generation 1.
  - {topic: "shellies/{device}/{component}/{channel}/power", format: value, measurement: shelly, rename: {value: apower}}
  - topic: "shellies/{device}/relay/{channel}/energy"
    format: value
    measurement: shelly
    tags: {component: relay}
    scale: {value: 0.016666666666666666} # Watt-minutes to watt-hours.
    rename: {value: aenergy_total}
  - {topic: "shellies/{device}/sensor/{reading}", format: value, measurement: shelly_sensor}

sinks:
  readings:
    type: file
    dir: data/readings
