package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// QueueEndpoint returns the endpoint through which a source's requests go to
// an upstream. The source's backlog for any upstream that is not among those
// configured moves to this one: the app has a new address. If this one is not
// new to the source and another has yet to be used, the backlog waits for that.
func (s *Store) QueueEndpoint(ctx context.Context, upstream *url.URL, options outbound.QueueOptions, configured []*url.URL) (outbound.ID, error) {
	shape := func(e *outbound.Endpoint) {
		e.Kind, e.Queue, e.Description, e.Secrets.Basic = outbound.Queue, &options, "Queue of source "+options.Source, nil
		e.SetURL(upstream)
	}
	all, err := s.queueEndpoints(ctx)
	if err != nil {
		return 0, err
	}
	known := slices.ContainsFunc(all, func(e *outbound.Endpoint) bool { return e.Queue.Source == options.Source && reaches(e, upstream) })
	adopts := !known || !slices.ContainsFunc(configured, func(u *url.URL) bool {
		return !slices.ContainsFunc(all, func(e *outbound.Endpoint) bool { return reaches(e, u) })
	})
	var found outbound.ID
	others := 0
	for _, e := range all {
		switch {
		case e.Queue.Source != options.Source:
		case reaches(e, upstream) || adopts && !slices.ContainsFunc(configured, func(u *url.URL) bool { return reaches(e, u) }):
			if _, err := s.reshape(ctx, e, shape); err != nil {
				return 0, err
			}
			found = e.ID
		default:
			others++
		}
	}
	if found != 0 {
		return found, nil
	}
	// Nodes that get here at once choose the same uid only for the same upstream.
	sum := sha256.Sum256(fmt.Append(nil, options.Source, others, upstream.Scheme, upstream.Host))
	name := options.Source
	if name = name[:min(len(name), 64)]; !outbound.ValidName(name) {
		name = "source"
	}
	e, err := s.ensureEndpoint(ctx, outbound.QueueApplication, fmt.Sprintf("%s.%x", name, sum[:4]), shape)
	if err != nil {
		return 0, err
	}
	return e.ID, nil
}

// QueueSources returns the sources that have queued requests for an upstream before.
func (s *Store) QueueSources(ctx context.Context, upstream *url.URL) (sources []string, err error) {
	all, err := s.queueEndpoints(ctx)
	for _, e := range all {
		if reaches(e, upstream) {
			sources = append(sources, e.Queue.Source)
		}
	}
	return sources, err
}

func (s *Store) queueEndpoints(ctx context.Context) ([]*outbound.Endpoint, error) {
	return database.All(s.db.Read(ctx), s.scanEndpoint, selectEndpoints+
		`WHERE application = (SELECT id FROM applications WHERE uid = ?) ORDER BY id`, outbound.QueueApplication)
}

func reaches(e *outbound.Endpoint, u *url.URL) bool {
	var other outbound.Endpoint
	other.SetURL(u)
	return other.URL == e.URL
}

// A QueuedRequest is a verified request for the app behind webhook_queue.
type QueuedRequest struct {
	Endpoint   outbound.ID
	Source, ID string
	// BodyDigest is set if ID identifies the request only together with its body.
	BodyDigest []byte
	// URL tells the endpoints of a source apart.
	URL string
	// Window is how long a repeat of the id is absorbed, or 0 for not at all.
	Window time.Duration
	outbound.Content
}

// Enqueue stores a request, and returns once it is durable. The id is stored
// with it, so a crash before the answer does not make two of the sender's
// retry. It returns ErrKeyReused if the id came at another URL.
func (s *Store) Enqueue(ctx context.Context, r QueuedRequest) (message outbound.ID, repeat bool, err error) {
	p := &Publication{To: outbound.QueueApplication, Only: r.Endpoint, internal: true,
		Message: outbound.Message{EventType: r.Source, Content: r.Content}}
	if r.Window > 0 {
		target := sha256.Sum256([]byte(r.URL))
		anyBody := queueKey(r.Source, r.ID)
		p.Once = Once{Key: anyBody[:], Request: int64(binary.BigEndian.Uint64(target[:]) >> 1), Window: r.Window}
		if r.BodyDigest != nil {
			// An id that was stored without a digest matches any body.
			if repeat, err = s.findRepeat(ctx, p); repeat || err != nil {
				return p.Message.ID, repeat, err
			}
			key := anyBody.ForBody(r.BodyDigest)
			p.Once.Key = key[:]
		}
	}
	repeat, err = s.Publish(ctx, p)
	return p.Message.ID, repeat, err
}

// ForgetQueued lets an id be queued again with any body, and reports whether
// it was remembered.
func (s *Store) ForgetQueued(ctx context.Context, source, id string) (found bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		withKey, args := s.index.withKeyBetween(queueKey(source, id).Range())
		changed, err := tx.Changed(`UPDATE messages SET once_key = NULL WHERE `+withKey+` AND once_until > ?`, append(args, s.now())...)
		found = changed > 0
		return err
	})
	return found, err
}

func queueKey(source, id string) dedupe.Key {
	return dedupe.Key(OnceKey(outbound.QueueApplication, source, id))
}

// OnceKey returns the Key of a Once, from the key and all that scopes it.
func OnceKey(parts ...string) []byte {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return sum[:16]
}
