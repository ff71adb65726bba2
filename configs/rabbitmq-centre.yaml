# A centre that takes gateways through RabbitMQ, and stores in PostgreSQL. rabbitmq-gateway.yaml is the other end.
# Set AMQP_URL, AMQP_PASSWORD, POSTGRES_URL and POSTGRES_PASSWORD. Start the centre first, since it makes the queues.
inputs:
  fleet:
    type: amqp
    url: ${AMQP_URL:-amqps://rabbitmq.example}
    username: ${AMQP_USERNAME:-centre}
    password: ${AMQP_PASSWORD}
sinks:
  postgres:
    type: postgres
    url: ${POSTGRES_URL:-postgres://db.example/plant?sslmode=verify-full}
    username: ${POSTGRES_USERNAME:-edgespool}
    password: ${POSTGRES_PASSWORD}
