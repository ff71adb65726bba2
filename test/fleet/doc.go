// Package fleet tests the way from gateways to the centre and back, against one RabbitMQ and one PostgreSQL.
// The tests of both sinks are here so that each server starts once.
package fleet
