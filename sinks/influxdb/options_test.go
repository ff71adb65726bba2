package influxdb

import (
	"strings"
	"testing"
)

func TestValidateNamesTheKeyAndShowsNoSecret(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"url: must look like":           func(o *Options) { o.URL = "db.example:8086" },
		"url: must look like http":      func(o *Options) { o.URL = "http://me:s3cret%@db.example" },
		"url: must not hold an account": func(o *Options) { o.URL = "http://me:s3cret@db.example" },
		"url: must end before":          func(o *Options) { o.URL += "/write?p=s3cret" },
		"database: is missing":          func(o *Options) { o.Database = "" },
		"bucket: is another name":       func(o *Options) { o.Bucket = "b" },
		"org: is missing":               func(o *Options) { o.Version = 2 },
		"retention_policy:":             func(o *Options) { o.Version, o.RetentionPolicy = 3, "week" },
		"token: replaces":               func(o *Options) { o.Token, o.Username = "s3cret", "me" },
		"token: holds":                  func(o *Options) { o.Token = "s3cret\nmore" },
		"password: needs":               func(o *Options) { o.Password = "s3cret" },
		"tls: has no effect":            func(o *Options) { o.TLS.InsecureSkipVerify = true },
		"tls.ca:":                       func(o *Options) { o.URL, o.TLS.CA = "https://db.example", "missing.pem" },
		"timeout:":                      func(o *Options) { o.Timeout = 0 },
	} {
		o := options(1, "http://db.example:8086")
		change(&o)
		if err := o.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestValidateTakesOrdinarySpellings(t *testing.T) {
	o := options(2, " HTTP://db.example:8086/ ")
	o.Database, o.Bucket, o.Org, o.Token = "", "site", "acme", "abc==\r\n"
	if err := o.Validate(); err != nil || o.database() != "site" || o.token() != "abc==" {
		t.Errorf("got %v, %q and %q", err, o.database(), o.token())
	}
}
