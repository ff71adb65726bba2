package iotdb

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

// Options are the keys of an iotdb sink.
type Options struct {
	URL             []string        `yaml:"url" required:"true" help:"A DataNode, or several of one cluster: iotdb://HOST:6667, or iotdbs:// for TLS. The sink moves to the next after each failure."`
	Username        string          `yaml:"username" help:"The account to log in with."`
	Password        option.Secret   `yaml:"password" help:"That account's password."`
	TLS             option.TLS      `yaml:"tls" help:"Certificates for iotdbs:// nodes."`
	Model           string          `yaml:"model" enum:"tree,table" help:"Which of IoTDB's two data models to write."`
	Database        string          `yaml:"database" help:"The database of the tables, or the level after root in the tree. It is created if missing."`
	Path            string          `yaml:"path" help:"Template of a device's path in the tree, such as root.plant.{measurement}.{device}."`
	PathMeasurement string          `yaml:"path_measurement" help:"If path lacks {measurement}: the measurement that gets exactly that path. Others get a further level."`
	OmitTags        []string        `yaml:"omit_tags" help:"Tags to leave out of paths and tables. Records that differ only in these are one series."`
	Aligned         bool            `yaml:"aligned" help:"Whether the series of a new device in the tree share one time column."`
	Timeout         option.Duration `yaml:"timeout" help:"How long to wait for a connection, and for each answer."`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{
		Username: "root", Model: "tree", Database: "edgespool", PathMeasurement: edgeBox, Aligned: true,
		Timeout: option.Duration(30 * time.Second),
	}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, err := o.Open(sink.Env{})
	return err
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	nodes, nodesErr := o.nodes()
	owners := newOwners(env, o.OmitTags)
	model, modelErr := o.model(owners)
	if err := errors.Join(nodesErr, modelErr, option.CheckTimeout(o.Timeout)); err != nil {
		return nil, err
	}
	return &iotdb{
		options: *o, env: env, nodes: nodes, model: model, owners: owners,
		plan: newPlan(model, o.OmitTags), types: knownTypes{}, suspended: map[string]suspension{},
	}, nil
}

func (o *Options) model(owners *owners) (model, error) {
	database := strings.TrimPrefix(o.Database, "root.")
	valid, _ := regexp.MatchString(`^[A-Za-z\x{2E80}-\x{9FFF}][\w\x{2E80}-\x{9FFF}-]*$`, database)
	if !valid || len(database) > maxDatabaseName || reserved(database) {
		return nil, option.Faultf("database",
			"%q cannot name a database: start with a letter, use at most %d letters, digits, _ and -, and avoid root, time and timestamp",
			o.Database, maxDatabaseName)
	}
	if o.Model != "table" {
		return newTree(database, o.Path, o.PathMeasurement, owners)
	}
	if o.Path != "" {
		return nil, option.Faultf("path", "only the tree model has paths; remove this key or set model: tree")
	}
	return tables{database: strings.ToLower(database)}, nil
}

// A node is one DataNode. Its tls is nil for a plain connection.
type node struct {
	address string
	tls     *tls.Config
}

func (o *Options) nodes() ([]node, error) {
	if len(o.URL) == 0 {
		return nil, option.Faultf("url", "name at least one node, as in iotdb://HOST:6667")
	}
	config, err := o.TLS.Client()
	if err != nil {
		return nil, err
	}
	var nodes []node
	for _, text := range o.URL {
		u, err := option.ParseHostURL(text, "iotdb://HOST:6667, or iotdbs:// for TLS, with several as a list and the database under its own key", "iotdb", "iotdbs")
		if err != nil {
			return nil, err
		}
		n := node{address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6667"))}
		if u.Scheme == "iotdbs" {
			n.tls = config
		} else if o.TLS != (option.TLS{}) {
			return nil, option.UnusedTLS("iotdbs://")
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}
