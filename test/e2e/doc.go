// Package e2e tests the built agent between a real broker and real databases.
package e2e
