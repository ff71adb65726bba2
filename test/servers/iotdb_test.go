package servers

import (
	"crypto/tls"
	"testing"
)

func TestSharedIoTDBOutlivesTheTestThatStartedIt(t *testing.T) {
	t.Run("write", func(t *testing.T) {
		SharedIoTDB(t).ExecTree(t, "INSERT INTO root.d.a(time, v) VALUES (1700000000123, 1.5)")
	})
	wantRows(t, SharedIoTDB(t).QueryTree(t, "SELECT v FROM root.d.a"),
		Row{Time: 1700000000123000000, Values: map[string]any{"root.d.a.v": 1.5}})
}

func TestPrivateIoTDBReturnsExactRowsOverTLSAfterARestart(t *testing.T) {
	certs := NewCerts(t)
	db := StartIoTDB(t, IoTDBOptions{Properties: map[string]string{"timestamp_precision": "ns"}, TLS: certs, RequireClientCert: true})
	db.ExecTree(t, "CREATE ALIGNED TIMESERIES root.d.a(whole DOUBLE, big INT64, ok BOOLEAN, note STRING, unset DOUBLE)")
	db.ExecTree(t, "INSERT INTO root.d.a(time, whole, big, ok, note) ALIGNED VALUES (1700000000123456789, 1, 9007199254740993, true, '7')")
	db.ExecTable(t, "", "CREATE DATABASE tables")
	db.ExecTable(t, "tables", "CREATE TABLE m(site STRING TAG, whole DOUBLE FIELD, small INT32 FIELD, unset DOUBLE FIELD)")
	db.ExecTable(t, "tables", "INSERT INTO m(time, site, whole, small) VALUES (1700000000123456789, 'a', 1, 1)")
	check := func() {
		t.Helper()
		wantRows(t, db.QueryTree(t, "SELECT * FROM root.d.a ALIGN BY DEVICE"), Row{Time: 1700000000123456789, Values: map[string]any{
			"Device": "root.d.a", "whole": 1.0, "big": int64(9007199254740993), "ok": true, "note": "7",
		}})
		wantRows(t, db.QueryTable(t, "tables", "SELECT * FROM m"), Row{Time: 1700000000123456789, Values: map[string]any{
			"site": "a", "whole": 1.0, "small": int64(1),
		}})
	}
	db.Stop(t)
	db.Start(t)
	check()
	db.KillDataNode()
	if _, err := db.TryQueryTree("SHOW CLUSTER"); err == nil {
		t.Fatal("the server answers without its DataNode")
	}
	db.Start(t)
	check()

	stranger := db.IoTDBClient
	stranger.TLS = &tls.Config{RootCAs: certs.pool()}
	if _, err := stranger.TryQueryTree("SHOW CLUSTER"); err == nil {
		t.Error("a client without a certificate was taken")
	}
}
