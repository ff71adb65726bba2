# An energy storage site: EdgeBox data goes to IoTDB, alarm points go back to the broker under alarm/,
# and people hear of alarms and of the agent's own troubles in DingTalk.
inputs:
  local:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}
routes:
  - topic: "edgeData/+"
    format: edgebox
    alarm_points: {"*": [YX_001]}
rules:
  pack_voltage:
    tags: {device: "BMS*"}
    field: YC_001
    min: 650
    max: 850
    hysteresis: 5
    hold: 10s
    unit: V
    severity: critical
sinks:
  history:
    type: iotdb
    url: ${IOTDB_URL:-iotdb://127.0.0.1:6667}
    username: root
    password: ${IOTDB_PASSWORD}
  broker:
    type: mqtt
    url: ${MQTT_URL:-tcp://127.0.0.1:1883}
  operators:
    type: dingtalk
    url: ${DINGTALK_URL:-https://oapi.dingtalk.com}/robot/send?access_token=${DINGTALK_TOKEN}
    secret: ${DINGTALK_SECRET}
