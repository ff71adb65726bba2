package broker

import (
	"errors"
	"maps"
	"slices"
	"strings"

	mochi "github.com/mochi-mqtt/server/v2"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/input/mqtt/filter"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/internal/pattern"
)

// ownName stands for the user's name in a filter.
const ownName = "{user}"

// Topics are what a user is limited to.
type Topics struct {
	Publish   []string `yaml:"publish" help:"Topic filters that the user may publish to, with wills and retained messages. {user} stands for its name. By default none."`
	Subscribe []string `yaml:"subscribe" help:"Topic filters of the messages that the user may receive. {user} stands for its name. By default none."`
}

// A policy says who may use a certificate as a login, and who may use which topics. A reload replaces it.
type policy struct {
	byCertificate []string
	limited       bool
	topics        pattern.Map[Topics]
}

func newPolicy(o *Options) *policy {
	return &policy{byCertificate: o.ByCertificate, limited: len(o.Topics) > 0, topics: pattern.NewMap(o.Topics)}
}

// lists reports whether the policy has anything to say of a user.
func (p *policy) lists(user string) bool {
	_, listed := p.topics.Find(user)
	return listed || !p.limited
}

// rights are one user's Topics under a policy, with its name filled in.
type rights struct {
	policy *policy
	Topics
}

func (p *policy) rightsOf(user string) *rights {
	listed, _ := p.topics.Find(user)
	fill := func(filters []string) (own []string) {
		for _, filter := range filters {
			if fitsALevel(user) || !strings.Contains(filter, ownName) {
				own = append(own, strings.ReplaceAll(filter, ownName, user))
			}
		}
		return own
	}
	return &rights{p, Topics{fill(listed.Publish), fill(listed.Subscribe)}}
}

// fitsALevel reports whether a name can stand in a filter without reaching the topics of others.
func fitsALevel(user string) bool {
	return user != "" && user[0] != '$' && !strings.ContainsAny(user, "+#/")
}

// rights are those under the policy of this moment, so a reload also holds for clients that are connected or away.
func (s *session) rights(p *policy) *rights {
	r := s.lastRights.Load()
	if r == nil || r.policy != p {
		r = p.rightsOf(s.user)
		s.lastRights.Store(r)
	}
	return r
}

func (b *broker) mayPublish(s *session, name string) bool {
	p := b.policy.Load()
	return !p.limited || matchesAny(s.rights(p).Publish, name)
}

func (b *broker) mayReceive(s *session, name string) bool {
	p := b.policy.Load()
	return !p.limited || matchesAny(s.rights(p).Subscribe, name)
}

// maySubscribe allows a filter that takes any of the user's topics. mayReceive keeps the others from it.
func (b *broker) maySubscribe(s *session, f string) bool {
	if mochi.IsSharedFilter(f) {
		f = strings.SplitN(f, "/", 3)[2] // A valid one has $share, a group and a filter.
	}
	p := b.policy.Load()
	return !p.limited || slices.ContainsFunc(s.rights(p).Subscribe, func(allowed string) bool { return filter.Overlap(allowed, f) })
}

func matchesAny(filters []string, name string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return topic.Match(filter, name) })
}

func (o *Options) validateTopics() error {
	var faults option.Faults
	p, users := newPolicy(o), slices.Sorted(maps.Keys(o.Access.Users))
	for _, who := range slices.Sorted(maps.Keys(o.Topics)) {
		for key, filters := range map[string][]string{"publish": o.Topics[who].Publish, "subscribe": o.Topics[who].Subscribe} {
			for _, filter := range filters {
				plain := strings.ReplaceAll(filter, ownName, "name")
				_, err := topic.Parse(plain)
				faults.Refusef(err != nil, "topics."+who+"."+key, "%q: %v", filter, err)
				faults.Refusef(err == nil && strings.ContainsAny(plain, "{}") || strings.Contains(plain, "%u") || strings.Contains(plain, "%c"),
					"topics."+who+"."+key, "%q: the only placeholder is %s; + stands for any level", filter, ownName)
			}
		}
		known := len(o.ByCertificate) > 0 || who == "*" || slices.ContainsFunc(users, func(user string) bool { return pattern.Match(who, user) })
		faults.Refusef(!known, "topics."+who, "there is no such user; list it under users or by_certificate")
	}
	for _, user := range users {
		faults.Refusef(!p.lists(user), "topics", `the user %q has no entry; give it one, or add "*" for all other users`, user)
		listed, _ := p.topics.Find(user)
		faults.Refusef(!fitsALevel(user) && strings.Contains(strings.Join(slices.Concat(listed.Publish, listed.Subscribe), "/"), ownName),
			"users."+user, "a name with +, # or /, or one that starts with $, cannot stand for %s; give this user topics without it", ownName)
	}
	faults.Refusef(o.Access.AllowAnonymous && !p.lists(""), "topics", `clients without a name need the entry "*"`)
	return errors.Join(faults...)
}
