package route_test

import (
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/formattest"
	"github.com/edgespool/edgespool/agent/decode/format/influx"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/value"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/record"
)

func TestRoutesThatWouldShareASeriesGetTheTopic(t *testing.T) {
	type o = route.Options
	bare, lines := value.NewOptions(), influx.NewOptions()
	for _, c := range []struct {
		a, b o
		want string
	}{
		{o{Topic: "a/1", Decoder: bare}, o{Topic: "b/1", Decoder: bare}, "value,topic=a/1 value=1; value,topic=b/1 value=1"},
		{o{Topic: "a/{d}"}, o{Topic: "b/{d}"}, "json,d=1 v=1; json,d=1,topic=b/1 v=1"},
		{o{Topic: "a/{d}"}, o{Topic: "b/1", Tags: names{"d": "1"}}, "json,d=1 v=1; json,d=1,topic=b/1 v=1"},
		{o{Topic: "a/{d}"}, o{Topic: "b/1", TagKeys: []string{"d"}}, "json,d=1 v=1; json,topic=b/1 v=1"},
		{o{Topic: "a/1", Measurement: "value"}, o{Topic: "b/1", Decoder: bare}, "value,topic=a/1 v=1; value,topic=b/1 value=1"},
		{o{Topic: "a/{d}", Measurement: "m{d}"}, o{Topic: "b/1", Measurement: "m1"}, "m1,topic=a/1 v=1; m1,topic=b/1 v=1"},
		{o{Topic: "a/{topic}"}, o{Topic: "b/{topic}"}, "json,topic=1 v=1; json,topic=1,whole_topic=b/1 v=1"},
		{o{Topic: "a/1", TopicTag: new(false)}, o{Topic: "b/1"}, "json v=1; json,topic=b/1 v=1"},
		{o{Topic: "a/{d}"}, o{Topic: "b/{d}", Preset: "p", TopicTag: new(false)}, "json,d=1,topic=a/1 v=1; json,d=1 v=1"},

		{o{Topic: "a/1"}, o{Topic: "b/1", TopicTag: new(false)}, "json v=1; json v=1"},
		{o{Topic: "a/1", TopicTag: new(false)}, o{Topic: "b/1", TopicTag: new(false)}, "json v=1; json v=1"},
		{o{Topic: "a/1"}, o{Topic: "b/+"}, "json v=1; json,topic=b/1 v=1"},
		{o{Topic: "a/1"}, o{Topic: "b/1", Decoder: bare}, "json v=1; value value=1"},
		{o{Topic: "a/1"}, o{Topic: "b/1", Decoder: lines}, "json v=1; m v=1"},
		{o{Topic: "a/{d}"}, o{Topic: "b/{e}"}, "json,d=1 v=1; json,e=1 v=1"},
		{o{Topic: "a/{d}", Measurement: "a{d}"}, o{Topic: "b/{d}", Measurement: "b{d}"}, "a1 v=1; b1 v=1"},
		{o{Topic: "a/1", Tags: names{"r": "a"}}, o{Topic: "b/1", Tags: names{"r": "b"}}, "json,r=a v=1; json,r=b v=1"},
		{o{Topic: "a/1", Tags: names{"d": "a"}}, o{Topic: "{d}/1"}, "json,d=a v=1; json,d=b v=1"},
		{o{Topic: "a/1", Decoder: bare, Rename: names{"value": "t"}}, o{Topic: "b/1", Decoder: bare}, "value t=1; value value=1"},
	} {
		r := router(t, c.a, c.b)
		var batch record.Batch
		for _, topic := range []string{"a/1", "b/1"} {
			payload := "1"
			switch r.Match("in", topic, nil).Decoder.(type) {
			case *json.Options:
				payload = `{"v":1}`
			case *influx.Options:
				payload = "m v=1"
			}
			send(r, &batch, "in", topic, payload)
		}
		if got := formattest.Spell(&batch); got != c.want {
			t.Errorf("%s beside %s:\n got %s\nwant %s", c.a.Topic, c.b.Topic, got, c.want)
		}
	}
}

func TestAMeasurementMayNameLevelsOfTheTopic(t *testing.T) {
	r := router(t, route.Options{Topic: "a/{kind}/{d}", Measurement: "{kind}"}, route.Options{Topic: "b/{ kind }/+", Measurement: "x_{ kind }"})
	var batch, retyped record.Batch
	for _, topic := range []string{"a/pump/1", "a/{d}/1", "a//1", "b/fan/1"} {
		send(r, &batch, "in", topic, `{"v":1}`)
	}
	const want = "pump,d=1 v=1; {d},d=1 v=1; json,d=1 v=1; x_fan,topic=b/fan/1 v=1"
	for i := range batch.Len() {
		if err := r.Retyper().Append(&retyped, &batch, i); err != nil {
			t.Fatal(err)
		}
	}
	if got, again := formattest.Spell(&batch), formattest.Spell(&retyped); got != want || again != want {
		t.Errorf("got %s, and retyped %s", got, again)
	}
}

func TestValidateRefusesNamesThatCannotBeMeant(t *testing.T) {
	for want, o := range map[string]route.Options{
		`rename.T2: "t" is the new name of "T1" too`: {Topic: "t", Rename: names{"T1": "t", "T2": "t"}},
		"rename.a: names that start with":            {Topic: "t", Rename: names{"a": "a__int"}},
		"rename.value: {name} would be stored":       {Topic: "{name}", Rename: names{"value": "{name}"}},
		"tags.place: the topic has no level {site}":  {Topic: "t", Tags: names{"place": "{site}-1"}},
		"measurement: the topic has no level {kind}": {Topic: "{d}", Measurement: "{kind}"},
		"measurement: a brace has no partner":        {Topic: "{d}", Measurement: "{d"},
	} {
		if err := o.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (&route.Options{Topic: "t", Tags: names{"id": "{3F2504E0-4F89}"}, Rename: names{"a": "b", "b": "a"}}).Validate(); err != nil {
		t.Error(err)
	}
}
