package service

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// withdrawalWait bounds how long a database that does not answer delays Close.
const withdrawalWait = 500 * time.Millisecond

// sendHeartbeats tells the cluster which config this node runs, until the Service is closed.
func (s *Service) sendHeartbeats() {
	defer close(s.heartbeats)
	ticker := time.NewTicker(store.HeartbeatInterval)
	defer ticker.Stop()
	for was, failing := store.Unanimous, false; ; {
		select {
		case <-ticker.C:
		case <-s.loops.Ctx.Done():
			// If this fails, the other nodes notice the silence.
			_ = s.Store().Withdraw(context.WithoutCancel(s.loops.Ctx))
			return
		}
		state, err := s.Store().Heartbeat(s.loops.Ctx)
		if err == nil && state != was {
			err = s.rolloutChanged(was, state)
		}
		if err == nil {
			was = state
		} else if !failing && s.loops.Ctx.Err() == nil {
			s.log.Error("cannot keep the store in line with the config, and will keep trying",
				zap.String("reason", "store_unavailable"), zap.Error(err))
		}
		failing = err != nil
	}
}

func (s *Service) rolloutChanged(from, to store.RolloutState) error {
	if to == store.Superseded {
		s.log.Warn("another node runs a newer config, whose endpoints and retention apply instead of this node's",
			zap.String("reason", "config_superseded"))
	} else if from == store.Superseded {
		s.log.Info("this node's endpoints and retention apply, as no node runs a newer config")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if to != store.Unanimous || len(s.configs) == 0 {
		return nil
	}
	// The rollout has ended. Until then, nodes with the other config encrypted with their own first key.
	return s.useKeys(s.configs[0])
}

func (s *Service) awaitWithdrawal() {
	if s.heartbeats != nil {
		select {
		case <-s.heartbeats:
		case <-time.After(withdrawalWait):
		}
	}
}
