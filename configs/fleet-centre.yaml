# A central agent: takes what gateways publish to RabbitMQ, and stores it in PostgreSQL.
# Run as many as needed, each with a spool of its own. docs/fleet.md explains it.
inputs:
  fleet:
    type: amqp
    url: ${AMQP_URL:-amqps://rabbitmq.example}
    username: centre
    password: ${AMQP_PASSWORD}
sinks:
  db:
    type: postgres
    url: ${POSTGRES_URL:-postgres://db.example/plant?sslmode=verify-full}
    username: edgespool
    password: ${POSTGRES_PASSWORD}
