package store

import (
	"bytes"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// During a rolling change, nodes run different configs against one store. The
// store follows the newest config that a node is running. This file decides
// which that is, and heartbeat.go keeps the records that it decides from.

const (
	// HeartbeatInterval is how often a node of a cluster calls Store.Heartbeat.
	HeartbeatInterval = 3 * time.Second
	// A node without a heartbeat for silenceLimit is taken to be gone.
	silenceLimit = 15 * time.Second
	// configMemory is how long a config that no node runs is still known as an old one.
	configMemory = 24 * time.Hour
)

// A RolloutState is how a node's config compares with those of the other nodes.
type RolloutState int

const (
	// Unanimous is when no node has run another config for silenceLimit.
	Unanimous RolloutState = iota
	// Leading is when the store follows this config, and a node has lately run another.
	Leading
	// Superseded is when the store follows a newer config.
	Superseded
)

type runState string

const (
	runActive   runState = "running" // also after a kill
	runStopped  runState = "stopped"
	runReplaced runState = "replaced" // by a reload
)

// A configRun is one node's time with one config.
type configRun struct {
	id outbound.ID
	// digest is equal for configs that declare the same.
	digest []byte
	// since orders configs: it is when this one came to the cluster.
	since time.Time
	// seen is the last heartbeat.
	seen  time.Time
	state runState
}

func (r configRun) silent(now time.Time) bool { return now.Sub(r.seen) > silenceLimit }
func (r configRun) alive(now time.Time) bool  { return r.state == runActive && !r.silent(now) }

// configSince returns when a config that a node is loading counts as having come to the cluster. A config
// that the cluster knows keeps its time, so a restart does not make it the newest. A reload is deliberate:
// going back to a config that reloads had replaced does make it the newest.
func configSince(digest []byte, reload bool, runs []configRun, now time.Time) time.Time {
	var known time.Time
	fresh := now.Truncate(time.Millisecond)
	for _, r := range runs {
		if bytes.Equal(r.digest, digest) && (!reload || r.state != runReplaced) && r.since.After(known) {
			known = r.since
		}
		if !r.since.Before(fresh) {
			fresh = r.since.Add(time.Millisecond)
		}
	}
	if known.IsZero() {
		return fresh
	}
	return known
}

// olderThan breaks ties by digest, so that two configs never both are the newest.
func (r configRun) olderThan(other configRun) bool {
	order := bytes.Compare(r.digest, other.digest)
	return order != 0 && (r.since.Before(other.since) || r.since.Equal(other.since) && order < 0)
}

// isNewest reports whether no node runs a newer config. A config that has just
// been loaded then takes effect, and one that is in effect stays so.
func (r configRun) isNewest(runs []configRun, now time.Time) bool {
	return !slices.ContainsFunc(runs, func(other configRun) bool { return r.olderThan(other) && other.alive(now) })
}

// takesOver reports whether a superseded config takes effect again. A node
// that has stopped with a newer one gets silenceLimit to return.
func (r configRun) takesOver(runs []configRun, now time.Time) bool {
	// After an outage of the database, all nodes look silent until their next heartbeat.
	afterOutage := now.Sub(r.seen) > 2*HeartbeatInterval
	return !slices.ContainsFunc(runs, func(other configRun) bool {
		return r.olderThan(other) && other.state != runReplaced && (afterOutage || !other.silent(now))
	})
}

// rolloutState is for a config that is in effect.
func (r configRun) rolloutState(runs []configRun, now time.Time) RolloutState {
	if slices.ContainsFunc(runs, func(other configRun) bool { return !bytes.Equal(r.digest, other.digest) && !other.silent(now) }) {
		return Leading
	}
	return Unanimous
}
