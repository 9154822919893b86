package api

import (
	"time"
)

type secretOut struct {
	Key string `json:"key"`
	// These are present only if the config has a signing_key: the first public key, all public keys, and the
	// endpoint id that v2a signatures cover.
	PublicKey  string   `json:"publicKey,omitempty"`
	PublicKeys []string `json:"publicKeys,omitempty"`
	EndpointID string   `json:"endpointId,omitempty"`
}

func getSecret(c *call, _, _ *none) (secretOut, error) {
	secret, err := c.Secret(c.ctx, c.path.app, c.path.endpoint)
	if len(secret.PublicKeys) == 0 {
		return secretOut{Key: secret.Key}, err
	}
	return secretOut{secret.Key, secret.PublicKeys[0], secret.PublicKeys, secret.EndpointID}, err
}

type rotateIn struct {
	Key   opt[string]  `in:"key" limit:"secret"`
	Grace opt[seconds] `in:"gracePeriodSeconds" limit:"delay"`
}

func rotateSecret(c *call, _ *none, in *rotateIn) (secretOut, error) {
	if err := c.RotateSecret(c.ctx, c.path.app, c.path.endpoint, in.Key.given(), (*time.Duration)(in.Grace.given())); err != nil {
		return secretOut{}, err
	}
	return getSecret(c, nil, nil)
}
