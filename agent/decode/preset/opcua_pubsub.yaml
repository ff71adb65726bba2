# OPC UA PubSub over MQTT, as JSON.
# Base topic: opcua
# Source: OPC 10000-14, on the MQTT topics and the JSON header layouts. Records get the time of their data set.
routes:
  # Network messages whose fields are DataValues or Variants.
  - &wrapped
    topic: "opcua/json/data/{publisher}/{group...}"
    format: json
    when: {Messages.Payload.*.Value.Body: "*"}
    measurement: opcua
    topic_tag: false
    records: Messages.Payload
    time_field: Messages_Timestamp
    tag_keys: Messages_DataSetWriterId
    drop: ["*_SourceTimestamp", "*_ServerTimestamp", "*_SourcePicoseconds", "*_ServerPicoseconds", "*_UaType", "*_Value_Type"]
    rename: {Messages_DataSetWriterId: writer, "*_Value_Body": "*"}
  - <<: *wrapped
    when: {Messages.Payload.*.Value: "*"}
    drop: &details ["*_SourceTimestamp", "*_ServerTimestamp", "*_SourcePicoseconds", "*_ServerPicoseconds", "*_UaType"]
    rename: {Messages_DataSetWriterId: writer, "*_Value": "*"}
  # A structure's own Type would pass for a Variant's, so its message keeps them all.
  - {<<: *wrapped, when: {Messages.Payload.*.Body.*: "*"}, drop: [], rename: {Messages_DataSetWriterId: writer, "*_Body": "*"}}
  - {<<: *wrapped, when: {Messages.Payload.*.Body: "*"}, drop: "*_Type", rename: {Messages_DataSetWriterId: writer, "*_Body": "*"}}
  # Network messages with bare fields.
  - {<<: *wrapped, when: {Messages.Payload: "*"}, drop: [], rename: {Messages_DataSetWriterId: writer}}
  # The same for data set messages without a network message around them.
  - &single
    <<: *wrapped
    when: {Payload.*.Value.Body: "*"}
    records: Payload
    time_field: Timestamp
    tag_keys: DataSetWriterId
    rename: {DataSetWriterId: writer, "*_Value_Body": "*"}
  - {<<: *single, when: {Payload.*.Value: "*"}, drop: *details, rename: {DataSetWriterId: writer, "*_Value": "*"}}
  - {<<: *single, when: {Payload.*.Body.*: "*"}, drop: [], rename: {DataSetWriterId: writer, "*_Body": "*"}}
  - {<<: *single, when: {Payload.*.Body: "*"}, drop: "*_Type", rename: {DataSetWriterId: writer, "*_Body": "*"}}
  - {<<: *single, when: {Payload: "*"}, drop: [], rename: {DataSetWriterId: writer}}
  # Keep-alive messages have a header and no fields.
  - {topic: "opcua/json/data/{publisher}/{group...}", format: ignore, when: {MessageType: "ua-*"}}
  # The minimal layout has fields and no header.
  - {topic: "opcua/json/data/{publisher}/{group...}", format: json, measurement: opcua, topic_tag: false}
