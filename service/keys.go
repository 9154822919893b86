package service

import (
	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/upgrade"
)

// openSecrets gives the database a config's keys, and starts to move what a store
// of schema 1 has queued. The caller holds mu.
func (s *Service) openSecrets(c *Config) error {
	if err := s.db.AddKeys(s.loops.Ctx, c.EncryptionKeys); err != nil || s.secretsOpen.Load() {
		return err
	}
	u, err := upgrade.Begin(s.loops.Ctx, s.Queue.Store(), s.log)
	if err != nil {
		return err
	}
	s.secretsOpen.Store(true)
	if s.upgrading = u != nil; s.upgrading {
		u.Moved = s.Queue.Due
		s.loops.Go(func() { s.finishUpgrade(u) })
	}
	return nil
}

// useKeys re-encrypts with a config's first key whatever is stored under another key or none. It does
// nothing during an upgrade, which reads old rows that UseKeys would not re-encrypt. The caller holds mu.
func (s *Service) useKeys(c *Config) error {
	if s.upgrading || c.ProxiesOnly {
		return nil
	}
	return s.db.UseKeys(s.loops.Ctx, c.EncryptionKeys)
}

func (s *Service) finishUpgrade(u *upgrade.Upgrade) {
	failures := s.loops.Failures("turn queued webhooks into receipts")
	for more := true; more; {
		var err error
		more, err = u.Step(s.loops.Ctx)
		if failures.Note(err); err != nil && !s.loops.Pause(background.RetryPause, nil) {
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upgrading = false; len(s.configs) > 0 && s.ready.Load() {
		s.noteApplied(s.useKeys(s.configs[0]))
	}
}
