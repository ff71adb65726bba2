package opcua

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/test/servers"
)

// secureRig has the default security and logs in as a user. All the rigs of a server share one certificate.
func secureRig(t *testing.T, server *servers.OPCUA, list ...string) *rig {
	r := newRig(t, server.URL, list...)
	r.Server.Security, r.Server.Fingerprint, r.Server.Folder = client.Encrypt, []string{server.Fingerprint}, filepath.Dir(server.CAFile)
	r.Server.Username, r.Server.Password = servers.OPCUAUser, servers.OPCUAPassword
	return r
}

var counterList = []string{"address,name", "ns=2;s=Line1.Counter,counter"}

func (r *rig) counts() (values []int64) {
	for _, p := range r.points() {
		if p.field == "counter" {
			values = append(values, p.value.(int64))
		}
	}
	slices.Sort(values)
	return values
}

// awaitCounter waits for some more values and for all gaps to be filled, and then wants each value once.
func (r *rig) awaitCounter() {
	r.Helper()
	before := len(r.counts())
	r.await("the counter without a gap", func() bool {
		values := slices.Compact(r.counts())
		return len(values) >= before+3 && values[len(values)-1]-values[0] == int64(len(values)-1)
	})
	if values := r.counts(); len(slices.Compact(slices.Clone(values))) != len(values) {
		r.Fatalf("a value is stored twice: %v", values)
	}
}

func testSecurity(t *testing.T, server *servers.OPCUA, policies ...string) {
	cases := map[string]func(*client.Options){
		"none": func(o *client.Options) { o.Security, o.Fingerprint = client.None, nil },
		"a user's certificate": func(o *client.Options) {
			o.Username, o.Password, o.UserCert, o.UserKey = "", "", option.Path(server.UserCertFile), option.Path(server.UserKeyFile)
		},
		"an authority": func(o *client.Options) {
			o.Fingerprint, o.CA, o.ServerName = nil, option.Path(server.CAFile), "plc.example"
		},
	}
	for _, policy := range policies {
		for _, security := range []string{client.Encrypt, client.Sign} {
			cases[security+" with "+policy] = func(o *client.Options) { o.Security, o.Policy = security, policy }
		}
	}
	for name, change := range cases {
		t.Run(name, func(t *testing.T) {
			r := secureRig(t, server, counterList...)
			change(&r.Server)
			r.start()
			r.await("a value", func() bool { return len(r.points()) > 0 })
			want := fmt.Sprintf("security: %s, policy: %s", r.Server.Security, r.Server.Policy)
			if got := client.Describe(r.collector.current.Load().Endpoint); r.Server.Policy != "" && got != want {
				t.Errorf("connected with %s", got)
			}
		})
	}
}

func TestAsyncua(t *testing.T) {
	t.Parallel()
	server := servers.StartAsyncua(t)
	testSecurity(t, server, "Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256", "Basic256", "Basic128Rsa15")

	t.Run("refusals name their remedy", func(t *testing.T) {
		for want, change := range map[string]func(*client.Options){
			"set fingerprint to " + server.Fingerprint: func(o *client.Options) { o.Fingerprint = []string{strings.Repeat("0", 64)} },
			"is not trusted":                       func(o *client.Options) { o.Fingerprint, o.CA = nil, option.Path(server.UserCertFile) },
			`server_name to one of ["plc.example"`: func(o *client.Options) { o.Fingerprint, o.CA = nil, option.Path(server.CAFile) },
			"refuses the login":                    func(o *client.Options) { o.Password = "wrong" },
			"takes no anonymous login":             func(o *client.Options) { o.Username, o.Password = "", "" },
		} {
			r := secureRig(t, server)
			change(&r.Server)
			_, err := r.Server.Connect(t.Context(), "test")
			wantError(t, err, want)
		}
	})

	t.Run("types, arrays, statuses and an old source time are kept", func(t *testing.T) {
		r := secureRig(t, server)
		r.Browse = []string{"Types/*"}
		r.start()
		want := map[string]any{
			"Float": 23.4, "Double": 0.1, "Int16": int64(-7), "UInt64": uint64(1<<64 - 1), "Boolean": true, "String": "Größe 1",
			"DateTime": "2024-06-10T06:00:00Z", "Bytes": "AP8=", "Text": "running", "Array_0": 1.5, "Array_1": 2.5,
			"Matrix_0_0": int64(1), "Matrix_0_1": int64(2), "Matrix_1_0": int64(3), "Matrix_1_1": int64(4),
			"Uncertain": 5.5, "Uncertain_quality": "UncertainSensorNotAccurate", "Bad_quality": "BadSensorFailure",
		}
		r.await("the values", func() bool { return len(r.points()) >= len(want) })
		got := map[string]any{}
		for _, p := range r.points() {
			if got[strings.TrimPrefix(p.field, "Types_")] = p.value; p.time.Format(time.RFC3339Nano) != "2024-06-10T06:00:00Z" {
				t.Errorf("%v has another time", p)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("stored %v", got)
		}
		r.awaitWarning("Types_Structure of plc (nsu=urn:example:plc;s=Types.Structure) is a structure")
	})

	t.Run("commands are in scaled units", func(t *testing.T) {
		r := secureRig(t, server, "address,name,scale,bits", "nsu=urn:example:plc;s=Line1.Setpoint,setpoint,0.1", "ns=2;s=Types.Float,fixed", "ns=2;s=Types.Int16,flags,,1-3", "ns=2;s=Types.Int16,fault,,3")
		r.start()
		r.await("the subscription", r.Healthy)
		for _, tc := range []struct {
			point, value, written string
			err                   error
		}{
			{"setpoint", "22.46", "22.5", nil}, {"setpoint", "3276.8", "", input.ErrBadValue}, {"setpoint", "warm", "", input.ErrBadValue},
			{"setpoint", "-0.05", "", input.ErrBadValue}, {"fixed", "1", "", input.ErrRefused}, {"flags", "1", "", input.ErrNotSent},
		} {
			if written, err := r.collector.WritePoint(t.Context(), "plc", tc.point, tc.value, input.Limits{Min: new(-0.05)}); written != tc.written || !errors.Is(err, tc.err) {
				t.Errorf("%v gave %q, %v", tc, written, err)
			}
		}
		for point, want := range map[string]string{"setpoint": "22.5", "fixed": "23.4", "flags": "4", "fault": "true"} {
			if got, err := r.collector.ReadPoint(t.Context(), "plc", point); got != want {
				t.Errorf("%s is %q, %v", point, got, err)
			}
		}
		r.await("the raw value", func() bool { return r.latest("setpoint") == int64(225) })
	})

	t.Run("doctor tries each device", func(t *testing.T) {
		r := secureRig(t, server, "device,address", "a,ns=2;s=Line1.Counter", "a,ns=2;s=Types.Bad", "b,ns=2;s=line1.counter", "c,nsu=urn:other;i=1", "d,ns=2;s=Line1")
		must(t, r.Validate())
		checks := r.checkDevices(t.Context(), false)
		if len(checks) != 5 || checks[0].Proved != "logged in with security: encrypt, policy: Aes256_Sha256_RsaPss" || checks[1].Proved != "nodes read: 2, Good: 1, with a history to fill gaps from: 1" {
			t.Fatalf("%+v", checks)
		}
		wantError(t, checks[2].Err, "(ns=2;s=line1.counter): the server has no such node")
		wantError(t, checks[3].Err, "has no namespace urn:other")
		wantError(t, checks[4].Err, "it is a folder")
	})

	t.Run("two clients come through a restart that renumbers the namespaces", func(t *testing.T) {
		rigs := []*rig{secureRig(t, server, counterList...), secureRig(t, server, "address,name", "nsu=urn:example:plc;s=Line1.Counter,counter")}
		for _, r := range rigs {
			r.start()
			r.awaitCounter()
		}
		server.Kill()
		server.Renumber(t)
		server.Start(t)
		for _, r := range rigs {
			r.awaitCount(countFilled, 1)
			r.awaitCounter()
		}
		rigs[0].awaitWarning("write ns=2;s=Line1.Counter as nsu=urn:example:plc;s=Line1.Counter")
	})
}

func TestNodeOPCUA(t *testing.T) {
	t.Parallel()
	server := servers.StartNodeOPCUA(t)
	testSecurity(t, server, "Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256")

	t.Run("more nodes than a request, a page or a subscription takes", func(t *testing.T) {
		r := secureRig(t, server)
		r.Browse = []string{"Many/**"}
		r.start()
		r.await("all values", func() bool { return len(r.points()) >= 1200 })
		got := map[string]any{}
		for _, p := range r.points() {
			got[p.field] = p.value
		}
		if len(got) != 1200 || got["Many_V1199"] != int64(1199) {
			t.Errorf("stored %v", slices.Sorted(maps.Keys(got)))
		}
	})

	t.Run("an outage is filled from its history", func(t *testing.T) {
		r, witness := secureRig(t, server, counterList...), secureRig(t, server, counterList...)
		r.start()
		r.await("a value", func() bool { return len(r.points()) > 0 })
		r.running.Stop()
		stored := r.counts()
		last := stored[len(stored)-1]
		witness.start()
		r.await("the counter to move on", func() bool { now, _ := witness.latest("counter").(int64); return now > last+20 })
		r.start()
		r.awaitCount(countFilled, 1)
		r.await("the gap's values", func() bool { return slices.Contains(r.counts(), last+20) })
		// This server samples, so on a busy machine a subscription skips values by right. The gap must have all of them, once.
		values := r.counts()[len(stored):]
		for i := range int64(20) {
			if values[i] != last+1+i {
				t.Fatalf("%v follow %d", values, last)
			}
		}
	})
}
