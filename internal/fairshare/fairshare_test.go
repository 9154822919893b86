package fairshare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// admit admits a request that lasts until the end of the test.
func admit(t *testing.T, l *Limiter, c Caller) context.Context {
	t.Helper()
	ctx, done, err := l.Admit(t.Context(), c)
	if err != nil {
		t.Fatalf("%+v: %v", c, err)
	}
	t.Cleanup(done)
	return ctx
}

func wantRefused(t *testing.T, l *Limiter, c Caller) {
	t.Helper()
	start := time.Now()
	if _, _, err := l.Admit(t.Context(), c); !errors.Is(err, ErrTooManyRequests) || time.Since(start) != maxWait {
		t.Fatalf("%+v got %v after %s", c, err, time.Since(start))
	}
}

func TestATokenAnApplicationAndTheOperatorEachHaveAShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1)
		t.Cleanup(func() {
			if len(l.shares) != 0 {
				t.Errorf("%d shares outlive their requests", len(l.shares))
			}
		})
		for range tokenRequests {
			admit(t, l, Caller{1, "first"})
		}
		wantRefused(t, l, Caller{1, "first"})
		for i := range applicationRequests - tokenRequests {
			admit(t, l, Caller{1, fmt.Sprint(i)})
		}
		wantRefused(t, l, Caller{1, "one more"})
		for range operatorRequests {
			admit(t, l, Caller{})
		}
		wantRefused(t, l, Caller{})

		// None of those is in a step, so none holds the one worker.
		if err := Do(admit(t, l, Caller{2, "other"}), func() error { return nil }); err != nil {
			t.Fatal(err)
		}
	})
}

func TestARequestWaitsForAnEarlierOneUnlessItsCallerHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, c := New(1), Caller{1, "token"}
		for range tokenRequests - 1 {
			admit(t, l, c)
		}
		_, done, _ := l.Admit(t.Context(), c)
		gone, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, _, err := l.Admit(gone, c); !errors.Is(err, context.Canceled) {
			t.Fatalf("a caller that has gone got %v", err)
		}
		time.AfterFunc(maxWait-time.Second, done)
		admit(t, l, c)
	})
}

func TestApplicationsAreServedInRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1)
		var order []int64
		for i, application := range []int64{1, 1, 1, 1, 1, 1, 2, 3} {
			ctx := admit(t, l, Caller{application, fmt.Sprint(i)})
			go func() {
				_ = Do(ctx, func() error {
					order = append(order, application)
					time.Sleep(time.Second)
					return nil
				})
			}()
			synctest.Wait()
		}
		time.Sleep(maxWait)
		synctest.Wait()
		if want := []int64{1, 2, 3, 1, 1, 1, 1, 1}; !slices.Equal(order, want) {
			t.Errorf("the steps ran in the order %v, want %v", order, want)
		}
	})
}

func TestAnApplicationHasAQuarterOfTheTimeAfterABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1)
		// work makes requests of one 10 ms step, one after another, and returns how long they took.
		work := func(c Caller, total time.Duration) time.Duration {
			start := time.Now()
			for range total / (10 * time.Millisecond) {
				ctx, done, err := l.Admit(t.Context(), c)
				if err != nil {
					t.Fatal(err)
				}
				_ = Do(ctx, func() error {
					time.Sleep(10 * time.Millisecond)
					return nil
				})
				done()
			}
			return time.Since(start)
		}
		if took := work(Caller{1, "a"}, 10*time.Second); took < 38*time.Second || took > 40*time.Second {
			t.Errorf("10 s of an application's steps took %s", took)
		}
		if took := work(Caller{2, "b"}, maxBurst); took != maxBurst {
			t.Errorf("another application's burst took %s", took)
		}
		if took := work(Caller{}, 10*time.Second); took != 10*time.Second {
			t.Errorf("10 s of the operator's steps took %s", took)
		}
		if len(l.shares) != 0 {
			t.Errorf("%d shares outlive their debts", len(l.shares))
		}
	})
}

func TestOneApplicationHasOneWorkerAndOtherWorkNeedsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, nothing := New(2), func() error { return nil }
		hang := func(ctx context.Context) {
			go func() {
				_ = Do(ctx, func() error {
					<-ctx.Done()
					return nil
				})
			}()
			synctest.Wait()
		}
		hang(admit(t, l, Caller{1, "a"}))
		if err := Do(admit(t, l, Caller{1, "b"}), nothing); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second step of one application got %v", err)
		}
		hang(admit(t, l, Caller{2, "c"}))
		if err := Do(admit(t, l, Caller{}), nothing); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a step with no worker free got %v", err)
		}
		if err := Do(t.Context(), nothing); err != nil {
			t.Errorf("a step outside any request got %v", err)
		}
	})
}
