package manage

import (
	"cmp"
	"context"
	"encoding/base64"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// A Secret is what an endpoint's owner needs to verify the webhooks that it receives.
type Secret struct {
	// Key is the newest whsec_ secret.
	Key string
	// OldUntil is when the grace period of the last rotated secret ends. It is zero if no old secret still signs.
	OldUntil time.Time
	// PublicKeys are the whpk_ keys that verify v2a signatures. Those signatures also cover EndpointID.
	PublicKeys []string
	EndpointID string
}

// newSecret validates the caller's secret and returns it in canonical form. If text is nil, it generates one.
func newSecret(field string, text *string) (string, error) {
	if text == nil {
		return verifier.NewSecret(), nil
	}
	key, err := verifier.ParseSecret(*text)
	if err != nil || len(key) < MinSecretBytes || len(key) > MaxSecretBytes {
		return "", Invalid(field, "must be whsec_ followed by %d to %d bytes in base64", MinSecretBytes, MaxSecretBytes)
	}
	return "whsec_" + base64.StdEncoding.EncodeToString(key), nil
}

// Secret returns an endpoint's signing secret. Only the operator may read the secret of an endpoint that the
// config declares, because other applications' endpoints may share it.
func (s *Session) Secret(ctx context.Context, app, endpoint string) (Secret, error) {
	_, e, err := s.endpoint(ctx, ViewEndpointSecret, app, endpoint)
	switch {
	case err != nil:
		return Secret{}, err
	case e.Kind != outbound.Customer && !s.Can(Operate):
		return Secret{}, forbidden("the sender manages this endpoint: ask them for its secret")
	}
	if err := s.auditSecretRead(ctx, endpointEntry("secret.read", e)); err != nil {
		return Secret{}, err
	}
	secret := Secret{Key: e.Secrets.Keys[0].Secret, EndpointID: outbound.EndpointIDs.Format(e.ID)}
	for _, key := range e.Secrets.Keys {
		if key.Live(time.Now()) && key.Until.After(secret.OldUntil) {
			secret.OldUntil = key.Until
		}
	}
	secret.PublicKeys = s.Signing().PublicKeys
	return secret, nil
}

// RotateSecret makes key the endpoint's signing secret, or a random secret if key is nil. The old secret also
// signs for the grace period, which is outbound.RotationGrace if grace is nil.
func (s *Session) RotateSecret(ctx context.Context, app, endpoint string, key *string, grace *time.Duration) error {
	_, e, err := s.endpoint(ctx, ManageEndpointSecret, app, endpoint)
	if err != nil {
		return err
	}
	grace = cmp.Or(grace, new(outbound.RotationGrace))
	secret, err := newSecret("key", key)
	if err := cmp.Or(err, checkLifetime("gracePeriodSeconds", *grace, 0)); err != nil {
		return err
	}
	_, err = s.saveEndpoint(ctx, e, s.checkEditable, func(e *outbound.Endpoint) error {
		e.Secrets.Rotate(secret, time.Now().UTC().Truncate(time.Millisecond), *grace)
		return nil
	})
	return err
}
