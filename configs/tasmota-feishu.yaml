# Tasmota plugs on the built-in broker: readings go to files, and a Feishu group hears of overloads,
# of plugs that fall silent, and of the agent's own troubles.
inputs:
  plugs:
    type: broker
    listen: ${BROKER_LISTEN:-127.0.0.1:1883}
routes:
  - {topic: "tele/#", format: tasmota}
rules:
  overload:
    measurement: tasmota_sensor
    field: energy_power
    max: 3000
    hysteresis: 200
    unit: W
    message: Move a load to another circuit.
sinks:
  archive:
    type: file
    dir: data/archive
    only: {kind: [data, alarm]}
  team:
    type: feishu
    url: ${FEISHU_URL:-https://open.feishu.cn}/open-apis/bot/v2/hook/${FEISHU_TOKEN}
    secret: ${FEISHU_SECRET}
