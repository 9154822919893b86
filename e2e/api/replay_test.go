package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func apiVerifies(secret string, r testrig.Request) bool {
	hook, err := standardwebhooks.NewWebhook(secret)
	return err == nil && hook.Verify([]byte(r.Body), r.Header) == nil
}

func TestAPIHeldDeliveriesAreListedAndRecoveredOnce(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		n, receiver := apiStart(t, store, "retry_schedule 1ms"), testrig.NewReceiver(t, testrig.Status(500))
		const main = "/app/acme/endpoint/main"
		n.endpoint("acme/main", receiver.URL)
		abandoned := n.Send("acme", "a", `"abandoned"`).Want(202).ID()
		harness.Await(t, n.Caddy, "acme/main", harness.Stats{Abandoned: 1})
		receiver.Answer()

		n.wantFields(n.do(200, "PATCH "+main, `{"disabled":true}`), "disabledReason", `"manual"`)
		harness.Send(n.Caddy, "acme", 20)
		held := n.wantLen(main+"/msg?status=4", 20)
		for path, body := range map[string]string{
			main + "/recover": apiSince, main + "/replay-missing": apiSince, main + "/send-example": `{"eventType":"a"}`,
			"/app/acme/msg/" + abandoned + "/endpoint/main/resend": "",
		} {
			n.wantFields(n.do(409, "POST "+path, body), "code", `"endpoint_disabled"`)
		}

		harness.Enable(n.Caddy, "acme/main")
		n.do(202, "POST "+main+"/recover", `{"since":"2026-01-01T00:00:00Z","until":"2026-01-02T00:00:00Z"}`)
		n.do(202, "POST "+main+"/recover", `{"since":"2100-01-01T00:00:00Z"}`)
		n.Send("acme", "a", `"new"`).Want(202)
		harness.Await(t, n.Caddy, "acme/main", harness.Stats{Delivered: 1, Abandoned: 1, Held: 20})
		n.do(202, "POST "+main+"/replay-missing", apiSince)
		harness.Await(t, n.Caddy, "acme/main", harness.Stats{Delivered: 21, Abandoned: 1})
		var task string
		for range 2 {
			task = n.do(202, "POST "+main+"/recover", apiSince).ID()
			harness.Await(t, n.Caddy, "acme/main", harness.Stats{Delivered: 22})
		}
		testrig.Eventually(t, "the task to end", func() bool { return apiText(n.do(200, "GET /background-task/"+task, ""), "status") == "finished" })

		times := map[string]int{}
		for _, r := range receiver.Requests() {
			times[r.ID()]++
		}
		for _, d := range held {
			if times[d.WebhookID] != 1 || d.StatusText != "canceled" {
				t.Errorf("%+v arrived %d times", d, times[d.WebhookID])
			}
		}
		attempts := n.wantLen("/app/acme/attempt/msg/"+abandoned, 3)
		if times[attempts[0].WebhookID] != 3 || attempts[0].TriggerType != 1 || attempts[1].TriggerType != 0 {
			t.Errorf("the abandoned delivery's attempts are %+v", attempts)
		}
		harness.WantCount(t, receiver, 24)
	})
}

func TestAPIRecoveringAHundredThousandSurvivesAKillMidway(t *testing.T) {
	const total, batchSize = 100_000, 1000
	if testing.Short() {
		t.Skip("publishes and delivers 100,000 messages")
	}
	// With the race detector this would take minutes. TestCrashLosesNothingAcknowledged runs the same code with it.
	n := &apiNode{testrig.NewPlain(t), t}
	n.Start(harness.Config(harness.SQLite, "allow_http", "allow_destinations 127.0.0.0/8"))
	var mu sync.Mutex
	var requests atomic.Int64
	seen, begun := map[string]bool{}, make(chan struct{})
	n.endpoint("acme/main", apiServe(t, func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen[r.Header.Get("Webhook-Id")] = true
		if requests.Add(1) == 100 {
			close(begun)
		}
	}).URL, `"disabled":true`)
	batch := "[" + strings.Join(slices.Repeat([]string{`{"app":"acme","eventType":"test.event","payload":1}`}, batchSize), ",") + "]"
	for range total / batchSize {
		testrig.Do(t, http.MethodPost, n.URL+"/send", batch, testrig.Bearer()...).Want(202)
	}
	harness.Enable(n.Caddy, "acme/main")

	task := "GET /background-task/" + n.do(202, "POST /app/acme/endpoint/main/recover", apiSince).ID()
	select {
	case <-begun:
	case <-time.After(testrig.Patience):
		t.Fatal("nothing was recovered")
	}
	n.Kill()
	n.Restart()
	if midway := n.do(200, task, ""); apiText(midway, "status") != "running" {
		t.Fatalf("the task ended before the kill: %s", midway.Body)
	}
	for done := int64(10_000); done <= total; done += 10_000 { // in steps, as the whole may take longer than testrig.Patience
		testrig.Eventually(t, fmt.Sprint(done, " requests"), func() bool { return requests.Load() >= done })
	}
	harness.Await(t, n.Caddy, "acme/main", harness.Stats{Delivered: total})
	n.wantFields(n.do(200, task, ""), "status", `"finished"`, "data", fmt.Sprintf(`{"messagesSent":%d}`, total))
	mu.Lock()
	defer mu.Unlock()
	// What was in flight, or not yet recorded, at the kill is sent again.
	if repeats := requests.Load() - total; len(seen) != total || repeats > 1000 {
		t.Errorf("%d deliveries arrived, with %d repeats", len(seen), repeats)
	}
}

func TestAPIRotatingTwiceAndResendingTwiceEachTakeEffect(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		n, receiver := apiStart(t, store), testrig.NewReceiver(t)
		const main = "/app/acme/endpoint/main"
		n.endpoint("acme/main", receiver.URL)
		secrets := []string{apiText(n.do(200, "GET "+main+"/secret", ""), "key")}
		rotate := func(body, key string) {
			n.do(200, "POST "+main+"/secret/rotate", body, "Idempotency-Key", key)
			secrets = append(secrets, apiText(n.do(200, "GET "+main+"/secret", ""), "key"))
		}
		rotate("", "first")
		rotate("", "second")
		rotate("", "second")
		if secrets[0] == secrets[1] || secrets[1] == secrets[2] || secrets[2] != secrets[3] {
			t.Fatalf("two rotations and a repeat gave %q", secrets)
		}
		resend := "POST /app/acme/msg/" + n.Send("acme", "a", "{}").Want(202).ID() + "/endpoint/main/resend"
		harness.Await(t, n.Caddy, "acme/main", harness.Stats{Delivered: 1})
		first := receiver.Wait(1)[0]
		for _, secret := range secrets {
			if !apiVerifies(secret, first) {
				t.Errorf("a secret in its grace period does not verify %v", first.Header)
			}
		}

		rotate(`{"gracePeriodSeconds":0,"key":"`+strings.TrimPrefix(testrig.Secret, "whsec_")+`"}`, "third")
		for _, key := range []string{"first", "second", "second"} {
			if res := n.do(202, resend, "", "Idempotency-Key", key); strings.TrimSpace(res.Body) != "{}" {
				t.Errorf("resend answered %q", res.Body)
			}
		}
		harness.Attempts(t, n.Caddy, "acme/main", 3)
		testrig.Eventually(t, "no attempt to be planned", func() bool { return n.wantLen(main+"/msg", 1)[0].NextAttempt == "" })
		harness.WantCount(t, receiver, 3)
		for _, r := range receiver.Requests()[1:] {
			if r.ID() != first.ID() || secrets[4] != testrig.Secret || !apiVerifies(testrig.Secret, r) || apiVerifies(secrets[3], r) {
				t.Errorf("after a rotation without grace, a resend has %v", r.Header)
			}
		}
	})
}

func TestAPIFailedResendLeavesTheScheduleAndADeletedPayloadIsNotResent(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		n, receiver := apiStart(t, store, "retry_schedule 1h"), testrig.NewReceiver(t, testrig.Status(500))
		n.endpoint("acme/main", receiver.URL)
		message := "/app/acme/msg/" + n.Send("acme", "a", `{"card":1}`).Want(202).ID()
		planned := func(attempts int) (d apiItem) {
			harness.Attempts(t, n.Caddy, "acme/main", attempts)
			testrig.Eventually(t, "the delivery to be pending", func() bool {
				d = n.wantLen(message+"/endpoint", 1)[0]
				return d.StatusText == "pending"
			})
			return d
		}
		before := planned(1)
		n.do(202, "POST "+message+"/endpoint/main/resend", "")
		if after := planned(2); after.NextAttempt != before.NextAttempt || after.NextAttempt == "" {
			t.Errorf("the retry was at %q, and is at %q", before.NextAttempt, after.NextAttempt)
		}

		n.endpoint("acme/later", receiver.URL)
		n.do(404, "POST "+message+"/endpoint/later/resend", "")
		n.do(204, "DELETE "+message+"/content", "")
		n.wantFields(n.do(200, "GET "+message, ""), "payload", `{"expired":true}`)
		n.wantFields(n.do(409, "POST "+message+"/endpoint/main/resend", ""), "code", `"payload_deleted"`)
	})
}
