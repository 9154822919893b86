package api

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"net/http"
	"net/url"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	keyHeader = "Idempotency-Key"
	maxKey    = 256
	// keyBytes is how much of a key's hash is stored.
	keyBytes = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func keyTooLong() error {
	return manage.Invalid("idempotency-key", "must have at most %d bytes", maxKey)
}

// once runs an operation and sends its answer, or the answer that it gave to
// the same Idempotency-Key before.
func (c *call) once(do func(context.Context) (store.Answer, error)) (err error) {
	var a store.Answer
	switch key := c.r.Header.Get(keyHeader); {
	case c.r.Method == http.MethodPost && len(key) > maxKey:
		return keyTooLong()
	case c.r.Method != http.MethodPost || key == "" || c.route.makesMessage:
		a, err = do(c.ctx)
	default:
		// The key salts the request's hash, so the stored hash cannot be used to guess a password in the body.
		request := sha256.Sum256(append([]byte(key+"\n"+c.r.URL.RawQuery+"\n"), c.body...))
		a, err = c.answerOnce(c.scopedKeyHash(c.r.URL, key), request[:], do)
	}
	if err == nil {
		c.write(a)
	}
	return err
}

var errNotAnswered = errors.New("not answered yet")

// answerOnce runs do in the transaction that stores its answer. A route with inSteps needs transactions of
// its own: there it looks for an earlier answer, runs do, and then stores the answer.
func (c *call) answerOnce(key, request []byte, do func(context.Context) (store.Answer, error)) (store.Answer, error) {
	ctx, s := c.ctx, c.service.Store()
	if !c.route.inSteps {
		return s.AnswerOnce(ctx, key, request, manage.IdempotencyWindow, do)
	}
	a, err := s.AnswerOnce(ctx, key, request, manage.IdempotencyWindow, func(context.Context) (store.Answer, error) {
		return store.Answer{}, errNotAnswered
	})
	if !errors.Is(err, errNotAnswered) {
		return a, err
	}
	if a, err = do(ctx); err != nil {
		return a, err
	}
	return s.AnswerOnce(ctx, key, request, manage.IdempotencyWindow, func(context.Context) (store.Answer, error) { return a, nil })
}

// messageKey returns the Idempotency-Key in the form that a message keeps.
func (c *call) messageKey() store.IdempotencyKey {
	return c.messageKeyOf(c.r.URL, c.r.Header.Get(keyHeader), c.body)
}

// messageKeyOf is messageKey for any request by the same caller.
func (c *call) messageKeyOf(to *url.URL, key string, body []byte) store.IdempotencyKey {
	if key == "" {
		return store.IdempotencyKey{}
	}
	// The checksum only has to catch a caller who reuses a key by mistake, and processors compute both CRCs in
	// hardware.
	request := int64(crc32.Checksum(body, castagnoli))<<32 | int64(crc32.ChecksumIEEE(body))
	return store.IdempotencyKey{Hash: c.scopedKeyHash(to, key), Request: request, Window: manage.IdempotencyWindow}
}

// scopedKeyHash hashes an idempotency key with the caller's token and the path, so that equal keys of other
// callers or paths do not collide.
func (c *call) scopedKeyHash(to *url.URL, key string) []byte {
	text := make([]byte, 0, 256)
	text = append(append(text, byte(len(c.TokenHash))), c.TokenHash...)
	text = append(append(text, to.EscapedPath()...), '\n')
	hash := sha256.Sum256(append(text, key...))
	return hash[:keyBytes]
}
