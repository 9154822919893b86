// Package fairshare keeps one caller of the API or the console from using up
// the node's memory, processors or database connections.
//
// Admit bounds the requests that a caller has in progress, and so its memory.
// Do bounds the steps that run at once, and each application's time in them. A
// step is a query, or the encoding of an answer.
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

	// An application's steps may take a quarter of the time, after a burst of maxBurst. Each step adds timeCost times
	// its duration to the application's debt, which passing time pays off. A step that took over maxBurst, as during
	// an outage of the database, counts as maxBurst.
	timeCost = 4
	maxBurst = 250 * time.Millisecond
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
	users    int // requests that are waiting, in progress, or ended and not yet paid for
	requests semaphore
	// steps lets an application have one step running or waiting for a worker.
	// Workers go to steps in order of arrival, so applications are served in rotation.
	steps semaphore
	// paced is set for an application. debtEnds is when its past steps will have
	// been paid for, and is guarded by the Limiter's mu.
	paced    bool
	debtEnds time.Time
}

// New returns a Limiter that runs at most workers steps at once.
func New(workers int) *Limiter {
	return &Limiter{workers: make(semaphore, workers), shares: map[Caller]*share{}}
}

// An admission is what Admit leaves in a context for Do.
type admission struct {
	limiter     *Limiter
	application *share
}

type admissionKey struct{}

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
	release, err := acquire(ctx, ErrTooManyRequests, append(needed, application.requests)...)
	if err != nil {
		unuse()
		return ctx, nil, err
	}
	return context.WithValue(ctx, admissionKey{}, admission{l, application}), func() {
		release()
		// The share is kept until its debt is paid. Otherwise a caller that sends one request at a time would start each
		// without debt.
		if debt := l.debt(application); debt > 0 {
			time.AfterFunc(debt, unuse)
		} else {
			unuse()
		}
	}, nil
}

func (l *Limiter) use(c Caller, requests, steps int) *share {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.shares[c]
	if s == nil {
		s = &share{requests: make(semaphore, requests), steps: make(semaphore, steps), paced: c.Application != 0}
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
	a, limited := ctx.Value(admissionKey{}).(admission)
	if !limited {
		return step()
	}
	releaseStep, err := acquire(ctx, errNoWorker, a.application.steps)
	if err != nil {
		return err
	}
	defer releaseStep()
	if wait := a.limiter.debt(a.application) - timeCost*maxBurst; wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	releaseWorker, err := acquire(ctx, errNoWorker, a.limiter.workers)
	if err != nil {
		return err
	}
	defer releaseWorker()
	defer a.limiter.charge(a.application, time.Now())
	return step()
}

func (l *Limiter) debt(s *share) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Until(s.debtEnds), 0)
}

// charge adds the cost of a step that has just ended to its application's debt.
func (l *Limiter) charge(s *share, began time.Time) {
	if !s.paced {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.debtEnds.Before(began) {
		s.debtEnds = began
	}
	s.debtEnds = s.debtEnds.Add(timeCost * min(time.Since(began), maxBurst))
}

// A semaphore is held by sending to it. Those who wait get it in order of arrival.
type semaphore chan struct{}

// acquire takes all the semaphores in order, or none. After maxWait it returns timeout.
func acquire(ctx context.Context, timeout error, all ...semaphore) (release func(), err error) {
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
