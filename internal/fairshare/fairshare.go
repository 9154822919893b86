// Package fairshare keeps one caller of the API or the console from using up
// the node's memory, processors or database connections.
//
// Admit bounds the requests that a caller has in progress, and so its memory.
// Do bounds the steps that run at once: queries, and the encoding of answers.
// A request holds a worker only during a step, never while it waits for its client.
package fairshare

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// The most requests in progress for one token, for all tokens of one
	// application, and for the operator.
	tokenRequests, applicationRequests, operatorRequests = 4, 8, 32
	// maxWait is how long a request waits to be admitted, and a step for a worker.
	maxWait = 10 * time.Second
)

var (
	// ErrTooManyRequests is for a caller whose earlier requests are still in progress after maxWait.
	ErrTooManyRequests = errors.New("the caller has too many requests in progress")

	errNoWorker = fmt.Errorf("waiting behind other API and console requests: %w", context.DeadlineExceeded)
)

// A Caller is one token of one application. The zero value is the operator.
type Caller struct {
	Application int64
	Token       string
}

// A Limiter is safe for concurrent use.
type Limiter struct {
	workers semaphore

	mu sync.Mutex
	// shares has an entry for each token with requests, and one without a Token for its application.
	shares map[Caller]*share
}

// A share is what a token, an application or the operator may use.
type share struct {
	users    int // requests that are in progress or waiting
	requests semaphore
	// steps lets an application have one step running or waiting for a worker.
	// Workers go to steps in order of arrival, so applications are served in rotation.
	steps semaphore
}

// New returns a Limiter that runs at most workers steps at once.
func New(workers int) *Limiter {
	return &Limiter{workers: make(semaphore, workers), shares: map[Caller]*share{}}
}

type stepsKey struct{}

// Admit waits until the caller may have one more request in progress. It
// returns the context for the request's steps, and the function that ends the request.
func (l *Limiter) Admit(ctx context.Context, c Caller) (_ context.Context, done func(), err error) {
	owner := Caller{Application: c.Application}
	var application *share
	var needed []semaphore
	if c.Application == 0 {
		application = l.use(owner, operatorRequests, cap(l.workers))
	} else {
		application = l.use(owner, applicationRequests, 1)
		needed = append(needed, l.use(c, tokenRequests, 0).requests)
	}
	unuse := func() {
		if l.unuse(owner); c.Application != 0 {
			l.unuse(c)
		}
	}
	release, err := acquire(ctx, ErrTooManyRequests, append(needed, application.requests))
	if err != nil {
		unuse()
		return ctx, nil, err
	}
	return context.WithValue(ctx, stepsKey{}, []semaphore{application.steps, l.workers}), func() {
		release()
		unuse()
	}, nil
}

func (l *Limiter) use(c Caller, requests, steps int) *share {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.shares[c]
	if s == nil {
		s = &share{requests: make(semaphore, requests), steps: make(semaphore, steps)}
		l.shares[c] = s
	}
	s.users++
	return s
}

func (l *Limiter) unuse(c Caller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shares[c].users--; l.shares[c].users == 0 {
		delete(l.shares, c)
	}
}

// Do runs one step of a request once a worker is free, or at once if ctx is not
// from Admit. The step must not wait for a client, or call Do.
func Do(ctx context.Context, step func() error) error {
	needed, limited := ctx.Value(stepsKey{}).([]semaphore)
	if !limited {
		return step()
	}
	release, err := acquire(ctx, errNoWorker, needed)
	if err != nil {
		return err
	}
	defer release()
	return step()
}

// A semaphore is held by sending to it. Those who wait get it in order of arrival.
type semaphore chan struct{}

// acquire takes all the semaphores in order, or none. After maxWait it returns timeout.
func acquire(ctx context.Context, timeout error, all []semaphore) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	held := 0
	release = func() {
		for i := held - 1; i >= 0; i-- {
			<-all[i]
		}
	}
	deadline := time.NewTimer(maxWait)
	defer deadline.Stop()
	for ; held < len(all); held++ {
		select {
		case all[held] <- struct{}{}:
			continue
		case <-ctx.Done():
			err = ctx.Err()
		case <-deadline.C:
			err = timeout
		}
		release()
		return nil, err
	}
	return release, nil
}
