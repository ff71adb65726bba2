# Modbus readings from Teltonika's routers, sent by Data to Server as JSON.
# Base topic: rut/{router}
# The routers have no default topic, so give each its own. Name the requests that read hexadecimal in from_hex.
# Source: messages as RutOS sends them. The fields have not been compared with Teltonika's manual.
routes:
  - &modbus
    topic: "rut/{router}"
    format: json
    when: {Modbus: "*"}
    measurement: teltonika
    topic_tag: false
    records: Modbus
    name_key: name
    value_key: data
    time_field: timestamp
    tag_keys: server_name
    from_json: "*" # A number or a list comes inside a string.
    drop: &details ["*_date", "*_bdate", "*_date_iso_8601", "*_server_id", "*_addr", "*_raw_data"]
    unless: {"*.name": *details}
  # The key is the name that the input has been given in the router.
  - {<<: *modbus, when: {"*.server_name": "*"}, records: "{input}"}
  # A request with a name such as fault_addr would be dropped too, so its message keeps everything.
  - {<<: *modbus, unless: {}, drop: []}
  - {<<: *modbus, unless: {}, drop: [], when: {"*.server_name": "*"}, records: "{input}"}
  - {topic: "rut/{router}", format: json, measurement: teltonika_router, topic_tag: false}
