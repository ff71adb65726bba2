# A gateway that sends Tasmota plugs through RabbitMQ to the centre of rabbitmq-centre.yaml. Set PLUG_PASSWORD, AMQP_URL
# and AMQP_PASSWORD, and give each gateway its own GATEWAY and AMQP_USERNAME. docs/jobs/fleet.md adds commands.
inputs:
  plugs:
    type: broker
    listen: ${LISTEN:-:1883}
    users:
      plug: ${PLUG_PASSWORD}
routes:
  - {topic: "tele/#", format: tasmota}
sinks:
  centre:
    type: amqp
    url: ${AMQP_URL:-amqps://rabbitmq.example}
    username: ${AMQP_USERNAME:-north}
    password: ${AMQP_PASSWORD}
    gateway: ${GATEWAY:-north}
