package iotdb

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/apache/iotdb-client-go/v2/rpc"
	"github.com/apache/thrift/lib/go/thrift"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

// A session is a login on one connection. The library's own Session has no time-outs, ignores a refused
// login and reconnects without its dialect, so only the library's generated messages are used here.
type session struct {
	link    net.Conn // Beneath any TLS, so that closing never waits.
	conn    net.Conn
	timeout time.Duration
	out     *thrift.TMemoryBuffer
	writer  thrift.TProtocol
	reader  thrift.TProtocol
	broken  bool

	id, statement int64
	// tick is the server's unit of time.
	tick time.Duration
	// text is the type that a new series of strings gets.
	text dataType
	// compresses says that the server reads compressed tablets.
	compresses bool
}

// A call is a request with the place for its answer.
type call struct {
	method       string
	args, result thrift.TStruct
}

// A timeoutError is an exchange that the server left unanswered.
type timeoutError struct {
	after time.Duration
	bytes int // Of the requests.
}

func (e *timeoutError) Error() string {
	return fmt.Sprintf("IoTDB did not answer a request of %d bytes within %v", e.bytes, e.after)
}

func dial(ctx context.Context, env sink.Env, n node, timeout option.Duration) (*session, error) {
	s := &session{timeout: time.Duration(timeout), out: thrift.NewTMemoryBuffer()}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var err error
	if s.link, err = env.Dial(ctx, "tcp", n.address); err != nil {
		return nil, err
	}
	s.conn = s.link
	if n.tls != nil {
		host, _, _ := net.SplitHostPort(n.address)
		if s.conn, err = option.Handshake(ctx, s.link, n.tls, host); err != nil {
			s.close()
			return nil, err
		}
	}
	config := &thrift.TConfiguration{}
	s.writer = thrift.NewTBinaryProtocolConf(s.out, config)
	s.reader = thrift.NewTBinaryProtocolConf(thrift.NewTFramedTransportConf(thrift.NewStreamTransportR(s.conn), config), config)
	return s, nil
}

func (s *session) login(ctx context.Context, username string, password option.Secret, dialect map[string]string) error {
	var opened rpc.IClientRPCServiceOpenSessionResult
	err := s.exchange(ctx, call{"openSession", &rpc.IClientRPCServiceOpenSessionArgs{Req: &rpc.TSOpenSessionReq{
		ClientProtocol: rpc.TSProtocolVersion_IOTDB_SERVICE_PROTOCOL_V3, ZoneId: "UTC",
		Username: username, Password: new(string(password)), Configuration: dialect,
	}}, &opened})
	switch {
	case err != nil:
		return fmt.Errorf("log in (is this a DataNode's client port, and does the URL's scheme match its TLS setting?): %w", err)
	case opened.Success == nil:
		return errNoAnswer
	}
	if err := check(opened.Success.Status); err != nil {
		return err
	}
	s.id = opened.Success.GetSessionId()
	var (
		properties rpc.IClientRPCServiceGetPropertiesResult
		statement  rpc.IClientRPCServiceRequestStatementIdResult
	)
	err = s.exchange(ctx, call{"getProperties", &rpc.IClientRPCServiceGetPropertiesArgs{}, &properties},
		call{"requestStatementId", &rpc.IClientRPCServiceRequestStatementIdArgs{SessionId: s.id}, &statement})
	switch {
	case err != nil:
		return err
	case properties.Success == nil:
		return errNoAnswer
	}
	s.statement = statement.GetSuccess()
	return s.learnServer(properties.Success, opened.Success.Configuration["timestamp_precision"], dialect["sql_dialect"] == "table")
}

// exchange sends all calls without waiting, then reads their answers, which come in order: any number of
// calls costs one round trip. Each answer has the whole time-out. An error ends the session.
func (s *session) exchange(ctx context.Context, calls ...call) error {
	switch {
	case s.broken:
		return errNotConnected
	case len(calls) == 0:
		return nil
	}
	requests, err := s.frame(calls)
	if err != nil {
		return err
	}
	began := time.Now()
	defer context.AfterFunc(ctx, func() { _ = s.link.Close() })()
	// The server stops reading while its answers go unread, so both must flow at once.
	sent := make(chan error, 1)
	go func() {
		_, err := s.conn.Write(requests)
		sent <- err
	}()
	if err = s.receive(calls); err == nil {
		_ = s.conn.SetWriteDeadline(time.Now().Add(s.timeout))
		err = <-sent
		_ = s.conn.SetWriteDeadline(time.Time{})
	} else {
		s.close()
		<-sent
	}
	if err == nil {
		return nil
	}
	s.close()
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded):
		return &timeoutError{after: time.Since(began).Round(time.Second), bytes: len(requests)}
	case errors.Is(err, io.EOF):
		return errors.New("IoTDB closed the connection")
	}
	return err
}

// frame puts each request behind its length.
func (s *session) frame(calls []call) ([]byte, error) {
	if s.out.Cap() > keptBytes {
		s.out.Buffer = new(bytes.Buffer)
	}
	s.out.Reset()
	var (
		client thrift.TStandardClient
		length [4]byte
	)
	for i, c := range calls {
		start := s.out.Len()
		s.out.Write(length[:])
		if err := client.Send(context.Background(), s.writer, int32(i), c.method, c.args); err != nil {
			return nil, err
		}
		binary.BigEndian.PutUint32(s.out.Bytes()[start:], uint32(s.out.Len()-start-len(length)))
	}
	return s.out.Bytes(), nil
}

// receive gives Thrift no context, which it would only use to retry reads that have timed out.
func (s *session) receive(calls []call) error {
	var client thrift.TStandardClient
	for i, c := range calls {
		if err := s.conn.SetReadDeadline(time.Now().Add(s.timeout)); err != nil {
			return err
		}
		if err := client.Recv(context.Background(), s.reader, int32(i), c.method, c.result); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) close() {
	s.broken = true
	_ = s.link.Close()
}
