package opcua

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
)

const (
	// clockHandle is the handle of the server's clock, which every subscription watches.
	// Those of the nodes follow it. Some servers take 0 or the highest number for no handle.
	clockHandle, firstHandle = 1, 2
	// browseEvery is how soon variables that a server gains are found.
	browseEvery = 10 * time.Minute
)

var errRenumbered = errors.New("the server has changed its namespaces")

// A subscriber is one session's work: it keeps the nodes monitored, receives their values, and fills their gaps.
// The writer's lock guards what these share.
type subscriber struct {
	*collector
	*client.Session
	plan *plan
	stop context.CancelCauseFunc
	// subscribed is closed once there is a subscription.
	subscribed    chan struct{}
	newGaps       chan struct{}
	subscriptions []*subscription
	// presences keep each device online while it is monitored, however seldom its values change.
	presences map[*device]input.Stream
}

// A subscription is one of a session's. There are several only if the server limits the nodes of each.
type subscription struct {
	id uint32
	// keepAlive is the longest that the server says it will stay silent.
	keepAlive time.Duration
	items     int
	// next is the number that its next notification must have, or 0 before the first.
	next uint32
	watch
}

// maintain monitors the nodes, and from time to time tries those that were missing.
func (s *subscriber) maintain(ctx context.Context) error {
	if err := s.subscribe(ctx); err != nil {
		return err
	}
	close(s.subscribed)
	var browsed time.Time
	for round := 0; ; round++ {
		if err := s.monitor(ctx); err != nil {
			return err
		}
		// A server that has just started may still be building its folders.
		if time.Since(browsed) > min(browseEvery, s.Timeout<<min(round/2, 10)) {
			if err := s.addBrowsed(ctx); err != nil {
				return err
			}
			browsed = time.Now()
		}
		s.locked(func() { s.report(round == 0) })
		if err := pause(ctx, s.Timeout, nil); err != nil {
			return err
		}
		namespaces, err := s.ReadNamespaces(ctx)
		if err != nil {
			return err
		}
		if !slices.Equal(namespaces, s.Namespaces) {
			if len(namespaces) < len(s.Namespaces) || !slices.Equal(namespaces[:len(s.Namespaces)], s.Namespaces) {
				return errRenumbered
			}
			s.locked(func() { s.Namespaces = namespaces; s.resolveListed() })
			browsed = time.Time{}
		}
	}
}

func (s *subscriber) locked(f func()) {
	s.writer.Lock()
	defer s.writer.Unlock()
	f()
}

func (s *subscriber) attach(n *node) {
	n.mark = s.writer.marks.of(n.markKey())
	n.mark.used = true
}

func (s *subscriber) resolveListed() {
	warning := ""
	for _, n := range s.plan.nodes {
		if n.row == nil {
			continue
		}
		s.attach(n)
		before := n.id
		moved := s.plan.resolve(n, s.Namespaces)
		if before != nil && !before.Equal(n.id) && n.subscription != nil {
			s.stop(errRenumbered)
		}
		if moved {
			warning = fmt.Sprintf("the server has renumbered its namespaces, and the agent has followed; in the point list, write %s as %s, and likewise the others",
				n.address, client.AddressOf(n.id, s.Namespaces))
		} else if n.doubtful {
			warning = fmt.Sprintf("the namespace in which %s was first found is no longer on the server; check that its values are the right ones, and write its address with nsu=", n)
		}
	}
	s.env.Warn("namespaces", warning)
}

// addBrowsed takes a browse that fails for no reason to stop the nodes that work.
func (s *subscriber) addBrowsed(ctx context.Context) error {
	patterns := s.plan.options.Browse
	variables, err := s.plan.options.browse(ctx, s.Session)
	switch {
	case ctx.Err() != nil || s.Alive().Err() != nil:
		return err
	case err != nil:
		s.env.Warn("browse", err.Error())
	case len(patterns) > 0 && len(variables) == 0:
		s.env.Warn("browse", fmt.Sprintf("no variable fits %q; `edgespool opcua browse` shows the paths", patterns))
	default:
		s.env.Warn("browse", "")
	}
	s.locked(func() {
		for _, n := range s.plan.addBrowsed(variables, s.Namespaces) {
			s.attach(n)
		}
	})
	return s.monitor(ctx)
}

func (s *subscriber) report(first bool) {
	var missing []*node
	for _, n := range s.plan.nodes {
		if n.subscription == nil {
			missing = append(missing, n)
		} else if s.presences[n.device] == nil {
			s.presences[n.device] = s.env.Intake.Open(input.StreamOptions{Device: n.device.name})
		}
	}
	warning := ""
	if len(missing) > 0 {
		warning = fmt.Sprintf("%d of %d nodes cannot be collected, such as %s: %v", len(missing), len(s.plan.nodes), missing[0], missing[0].missing)
	}
	s.env.Warn(input.Unread, warning)
	switch {
	case len(s.plan.nodes) == 0:
		s.env.Intake.Report(errors.New("browsing has found no variable"))
	case len(missing) == len(s.plan.nodes):
		s.env.Intake.Report(errors.New(warning))
	default:
		s.env.Intake.Report(nil)
	}
	if first {
		s.env.Log.Info("subscribed", "nodes", len(s.plan.nodes)-len(missing), "missing", len(missing))
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// subscribe adds a subscription. It publishes as often as its fastest node is sampled, which a server without queues needs.
func (s *subscriber) subscribe(ctx context.Context) error {
	interval := min(time.Duration(s.plan.options.Every), time.Second, s.Timeout/3)
	for _, row := range s.plan.options.listed() {
		if row.Every > 0 {
			interval = min(interval, row.Every)
		}
	}
	interval = max(interval, 50*time.Millisecond)
	answer, err := client.Call[*ua.CreateSubscriptionResponse](ctx, s.Session, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: milliseconds(interval), RequestedMaxKeepAliveCount: uint32(s.Timeout / 3 / interval),
		RequestedLifetimeCount:     uint32(max(3*s.Timeout, 30*time.Second) / interval),
		MaxNotificationsPerPublish: uint32(s.valuesPerAnswer()), PublishingEnabled: true,
	})
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	sub := &subscription{id: answer.SubscriptionID, watch: watch{heard: time.Now()}}
	if silence := answer.RevisedPublishingInterval * float64(max(answer.RevisedMaxKeepAliveCount, 1)); silence > 0 {
		sub.keepAlive = time.Duration(min(silence, milliseconds(time.Hour))) * time.Millisecond
	}
	s.locked(func() { s.subscriptions = append(s.subscriptions, sub) })
	// The watchdog can do without the clock, so a refusal of it is no error.
	_, _ = s.createItems(ctx, sub, []*ua.MonitoredItemCreateRequest{itemRequest(client.Standard(id.Server_ServerStatus_CurrentTime), clockHandle, s.Timeout/3, 1)})
	return nil
}

func itemRequest(node *ua.NodeID, handle uint32, every time.Duration, queue uint32) *ua.MonitoredItemCreateRequest {
	return &ua.MonitoredItemCreateRequest{
		ItemToMonitor: client.Attribute(node, ua.AttributeIDValue), MonitoringMode: ua.MonitoringModeReporting,
		RequestedParameters: &ua.MonitoringParameters{ClientHandle: handle, SamplingInterval: milliseconds(every), QueueSize: queue, DiscardOldest: true},
	}
}

func (s *subscriber) createItems(ctx context.Context, sub *subscription, items []*ua.MonitoredItemCreateRequest) ([]*ua.MonitoredItemCreateResult, error) {
	answer, err := client.Call[*ua.CreateMonitoredItemsResponse](ctx, s.Session,
		&ua.CreateMonitoredItemsRequest{SubscriptionID: sub.id, TimestampsToReturn: ua.TimestampsToReturnBoth, ItemsToCreate: items})
	if err != nil {
		return nil, err
	}
	if len(answer.Results) != len(items) {
		return nil, client.ErrMiscount
	}
	return answer.Results, nil
}

// monitor makes an item for each node that has none.
func (s *subscriber) monitor(ctx context.Context) error {
	if err := s.dropGone(ctx); err != nil {
		return err
	}
	wanted := s.selectNodes(func(n *node) bool { return n.subscription == nil && n.id != nil })
	for len(wanted) > 0 {
		sub := s.subscriptions[len(s.subscriptions)-1]
		if err := client.InParts(wanted, s.Limits.Monitor, func(part []*node) error { return s.monitorPart(ctx, sub, part) }); err != nil {
			return fmt.Errorf("monitor the nodes: %w", err)
		}
		wanted = s.selectNodes(func(n *node) bool { return errors.Is(n.missing, ua.StatusBadTooManyMonitoredItems) })
		// If a new subscription has taken none, the limit is the session's or the server's.
		if len(wanted) == 0 || sub.items == 0 || s.subscribe(ctx) != nil {
			break
		}
	}
	return nil
}

func (s *subscriber) selectNodes(keep func(*node) bool) (nodes []*node) {
	s.locked(func() {
		for _, n := range s.plan.nodes {
			if keep(n) {
				nodes = append(nodes, n)
			}
		}
	})
	return nodes
}

func (s *subscriber) monitorPart(ctx context.Context, sub *subscription, nodes []*node) error {
	items := make([]*ua.MonitoredItemCreateRequest, len(nodes))
	s.locked(func() {
		for i, n := range nodes {
			// The queue lasts through the longest hitch that the session does.
			n.resuming, n.queue = true, uint32(min(max(2*s.Timeout/n.every, 10), 1000))
			items[i] = itemRequest(n.id, uint32(firstHandle+n.number), n.every, n.queue)
		}
	})
	results, err := s.createItems(ctx, sub, items)
	if errors.Is(err, ua.StatusBadTooManyMonitoredItems) {
		if len(nodes) > 1 {
			return client.Status(ua.StatusBadTooManyOperations)
		}
		results, err = []*ua.MonitoredItemCreateResult{{StatusCode: ua.StatusBadTooManyMonitoredItems}}, nil
	}
	s.locked(func() {
		for i, result := range results {
			n := nodes[i]
			if client.IsBad(result.StatusCode) {
				n.missing = whyMissing(result.StatusCode)
				continue
			}
			n.subscription, n.item, n.queue, n.missing = sub, result.MonitoredItemID, result.RevisedQueueSize, nil
			sub.items++
			if index := int(n.address.Index); n.row != nil && index > 0 && index < len(s.Namespaces) && !n.pinned() {
				s.writer.marks.setPin(n.mark, n.pinTo(s.Namespaces[index]))
			}
		}
	})
	return err
}

// dropGone deletes the items whose nodes the server has removed, as a download of a new program does. Not every server
// joins an item to the node that takes their place.
func (s *subscriber) dropGone(ctx context.Context) error {
	for _, sub := range s.subscriptions {
		gone := s.selectNodes(func(n *node) bool { return n.gone && n.subscription == sub })
		err := client.InParts(gone, s.Limits.Monitor, func(part []*node) error {
			request := &ua.DeleteMonitoredItemsRequest{SubscriptionID: sub.id}
			for _, n := range part {
				request.MonitoredItemIDs = append(request.MonitoredItemIDs, n.item)
			}
			_, err := client.Call[*ua.DeleteMonitoredItemsResponse](ctx, s.Session, request)
			return err
		})
		if err != nil {
			return fmt.Errorf("drop the nodes that are gone: %w", err)
		}
		s.locked(func() {
			for _, n := range gone {
				n.subscription, n.gone = nil, false
			}
		})
	}
	return nil
}
