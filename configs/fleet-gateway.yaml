# A gateway of a fleet: Tasmota devices on its own broker, records to the centre, commands back.
# docs/fleet.md explains it.
inputs:
  local:
    type: mqtt
    url: tcp://127.0.0.1:1883
routes:
  - {topic: "tele/#", format: tasmota}
sinks:
  centre:
    type: amqp
    url: ${AMQP_URL:-amqps://rabbitmq.example}
    username: ${GATEWAY_NAME}
    password: ${AMQP_PASSWORD}
    gateway: ${GATEWAY_NAME}
# Without this section the gateway takes no commands.
commands:
  devices:
    plug1:
      protocol: tasmota
      points:
        power: {name: Power, write: true, values: ["ON", "OFF"]}
