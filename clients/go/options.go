package tenure

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	pb "tenure.example/tenure/tenurev1"
)

const (
	minLease = 250 * time.Millisecond
	maxLease = 365 * 24 * time.Hour // Far beyond what any broker accepts. It keeps sums of times from overflowing.
)

// Config holds a client's options. The zero value of each field is its default, and space around a string is ignored.
type Config struct {
	// Brokers lists HOST, HOST:PORT or unix:PATH, separated by commas. A host may follow http://, https:// or dns:///.
	// The default is $TENURE_BROKER, else 127.0.0.1:7470.
	Brokers string
	// ID labels the client's candidacies. The default is HOSTNAME:PID.
	ID string
	// Lease is how long a dead leader holds up its group. The default is 5 s, and the least is 250 ms.
	Lease time.Duration
	// StopMargin is how long work gets to stop when renewals fail, and how long a latch's "yes" is good for. The default
	// is a fifth of the lease, and the most is half.
	StopMargin time.Duration
	// ClusterID refuses brokers of any other cluster, and fails the client if its store is replaced. By default the id is
	// learned at the start, and the client follows a store that has replaced that one.
	ClusterID string
	// Untied keeps a broker on a Unix socket from failing over as soon as this process exits. Set it if children may
	// go on with the work.
	Untied bool
	// TLS turns TLS on for TCP, and so does any of the three files.
	TLS *tls.Config
	// CAFile, CertFile and KeyFile name PEM files, which are read again for each new connection. Without a CA, the
	// system's roots apply.
	CAFile, CertFile, KeyFile string
	// BearerToken is sent with each call. It needs TLS, except to loopback and Unix sockets.
	BearerToken string
	// BearerTokenFile holds the token instead, and is read again for each new connection.
	BearerTokenFile string
	// Logger hears of failures that the client overcomes. The default is [slog.Default].
	Logger *slog.Logger
}

// New checks the options and their files. The client connects in the background, when first used, and keeps trying.
func New(config Config) (*Client, error) {
	config.complete()
	if err := config.check(); err != nil {
		return nil, err
	}
	places, err := parsePlaces(config.Brokers, config.TLS != nil || config.CAFile+config.CertFile != "")
	if err != nil {
		return nil, err
	}
	for _, place := range places {
		if config.BearerToken+config.BearerTokenFile != "" && place.isExposed() {
			return nil, invalid("the bearer token would go to %s in the clear: use TLS", place)
		}
	}
	s := settings{entries: len(places), pinnedCluster: config.ClusterID, id: config.ID, lease: config.Lease, stopMargin: config.StopMargin}
	rand.Read(s.salt[:])
	return &Client{connection: newConnection(config, places, s)}, nil
}

// complete trims the strings and fills in the defaults.
func (c *Config) complete() {
	for _, text := range []*string{&c.Brokers, &c.ID, &c.ClusterID, &c.CAFile, &c.CertFile, &c.KeyFile, &c.BearerToken, &c.BearerTokenFile} {
		*text = strings.TrimSpace(*text)
	}
	host, _ := os.Hostname()
	c.Brokers = cmp.Or(c.Brokers, strings.TrimSpace(os.Getenv("TENURE_BROKER")), "127.0.0.1:7470")
	c.ID = cmp.Or(c.ID, fmt.Sprintf("%s:%d", host, os.Getpid()))
	c.Lease = cmp.Or(c.Lease, 5*time.Second)
	c.StopMargin = cmp.Or(c.StopMargin, c.Lease/5)
	c.Logger = cmp.Or(c.Logger, slog.Default())
}

func (c Config) check() error {
	switch {
	case c.Lease < minLease || c.Lease > maxLease:
		return invalid("the lease must be at least %v and at most the broker's limit, not %v", minLease, c.Lease)
	case c.StopMargin < 0 || c.StopMargin > c.Lease/2:
		return invalid("the stop margin must be from zero to half the lease, not %v", c.StopMargin)
	case c.ClusterID != "" && !oneWord.MatchString(c.ClusterID):
		return invalid("%q is not a cluster id", c.ClusterID)
	case (c.CertFile == "") != (c.KeyFile == ""):
		return invalid("CertFile and KeyFile must be given together")
	case c.BearerToken != "" && c.BearerTokenFile != "":
		return invalid("give BearerToken or BearerTokenFile, not both")
	}
	_, badTLS := c.readTLS()
	_, badToken := c.readToken()
	return cmp.Or(checkText("id", c.ID, leastLimits(0).nameBytes), badTLS, badToken)
}

// An Option describes a candidate.
type Option func(*pb.Join)

// WithID labels the candidate with this id instead of the client's.
func WithID(id string) Option { return func(join *pb.Join) { join.Id = strings.TrimSpace(id) } }

// WithPriority ranks the candidate: when the lead is free, the highest priority takes it.
func WithPriority(priority int32) Option { return func(join *pb.Join) { join.Priority = priority } }

// WithPreemption asks a sitting leader of lower priority to stop.
func WithPreemption() Option { return func(join *pb.Join) { join.Preempt = true } }

// WithValue gives observers up to 1,024 bytes to read, such as an address.
func WithValue(value string) Option { return func(join *pb.Join) { join.Value = value } }

// WithSlots lets up to count candidates of the group lead at once, each in a slot of its own. The others are served in
// their order of arrival.
func WithSlots(count int) Option {
	return func(join *pb.Join) {
		join.Membership = &pb.Membership{Count: uint32(min(max(count, 0), math.MaxInt32)), Slots: true}
	}
}

func (c *Client) newJoin(group string, options []Option) *pb.Join {
	join := &pb.Join{Group: group, Id: c.config.ID}
	for _, option := range options {
		option(join)
	}
	return join
}
