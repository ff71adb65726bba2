# Kepware's IoT Gateway, with the standard message template.
# Base topic: iotgateway
# Source: "IoT Gateway - MQTT" in PTC's help for Kepware: each value has its tag's ID, a quality and a time.
routes:
  - &values
    topic: iotgateway
    format: json
    unless: {values.id: "*_q"}
    measurement: kepware
    topic_tag: false
    records: values
    name_key: id
    value_key: v
    time_field: [t, timestamp]
    missing: {"*_q": "true"} # So NAME_q is stored only as false, beside a value of bad quality.
  # A tag whose own ID ends in _q would pass for a quality, so its message keeps them all.
  - {<<: *values, unless: {}, missing: {}}
