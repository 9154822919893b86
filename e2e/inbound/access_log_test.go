package inbound

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestATokenStaysOutOfTheAccessLog(t *testing.T) {
	t.Parallel()
	const secret = harness.Hidden
	guards := "webhook_verify /hooks any {\nsecret " + testrig.Secret + "\n}\n" +
		"webhook_verify /hooks/gitlab gitlab {\nscheme gitlab\nsecret " + secret + "\n}\n" +
		"webhook_verify /own own {\nscheme token {\nquery key\n}\nsecret " + secret + "\n}\n" +
		"webhook_verify /meta meta {\nscheme meta\nsecret app-secret\nverify_token " + secret + "\n}\nrespond 204\n"
	c := testrig.Start(t, "$SITE {\nlog {\noutput file $DIR/access.log\n}\nlog_skip /own/quiet\n"+guards+"}\n$SITE2 {\n"+guards+"}")
	for _, site := range []string{c.URL2, c.URL} {
		testrig.Do(t, http.MethodPost, site+"/own/quiet?key="+secret, "{}").Want(http.StatusNoContent)
		testrig.Do(t, http.MethodPost, site+"/hooks/gitlab", "{}", "X-Gitlab-Token", secret).Want(http.StatusNoContent)
		testrig.Do(t, http.MethodPost, site+"/hooks/gitlab", "{}", "X-Gitlab-Token", secret+"typo").Want(http.StatusUnauthorized)
		testrig.Do(t, http.MethodPost, site+"/own?a=1&key="+secret, "{}", "X-Original-Uri", "/own?key="+secret).Want(http.StatusNoContent)
		testrig.Do(t, http.MethodPost, site+"/own?a=1;key="+secret, "{}").Want(http.StatusBadRequest)
		testrig.Do(t, http.MethodGet, site+"/meta?hub.mode=subscribe&hub.challenge=7&hub.verify_token="+secret+"&hub_verify_token="+secret, "").Want(http.StatusOK)
		testrig.Do(t, http.MethodGet, site+"/page?key=shown", "").Want(http.StatusNoContent)
	}
	c.Stop()
	content, err := os.ReadFile(filepath.Join(c.Dir, "access.log"))
	if log := string(content); err != nil || strings.Count(log, "handled request") != 6 || strings.Contains(log+c.Log(), secret) || strings.Contains(c.Log(), "handled request") {
		t.Errorf("the access log (%v) has:\n%s", err, log)
	}
	inboundWantIn(t, string(content), `"X-Gitlab-Token":["REDACTED"]`, `"status":401`, `"uri":"/own?a=1"`, `"uri":"/page?key=shown"`)
}

func TestATokenThatIsSentToAWrongPathStaysOutOfTheLogs(t *testing.T) {
	t.Parallel()
	const secret = harness.Hidden
	guards := "webhook_verify /gitlab gitlab {\nscheme gitlab\nsecret " + secret + "\n}\n" +
		"webhook_verify /own own {\nscheme token {\nquery key\n}\nsecret " + secret + "\n}\n" +
		"webhook_verify /meta meta {\nscheme meta\nsecret app-secret\nverify_token " + secret + "\n}\n"
	app, down := testrig.NewReceiver(t), testrig.NewReceiver(t)
	down.Down()
	proxies := "reverse_proxy /down " + down.Addr + "\nreverse_proxy " + app.Addr + "\n"
	// The second site has no access log, but Caddy logs a handler's error with its request all the same.
	c := testrig.Start(t, "$SITE {\nlog {\noutput file $DIR/access.log\n}\n"+guards+proxies+"}\n$SITE2 {\n"+guards+proxies+"}")
	for _, site := range []string{c.URL2, c.URL} {
		for path, want := range map[string]int{"/typo": http.StatusOK, "/down": http.StatusBadGateway} {
			testrig.Do(t, http.MethodPost, site+path, "{}", "X-Gitlab-Token", secret).Want(want)
			testrig.Do(t, http.MethodPost, site+path+"?a=1&key="+secret, "{}").Want(want)
			testrig.Do(t, http.MethodGet, site+path+"?hub.verify_token="+secret, "").Want(want)
		}
		testrig.Do(t, http.MethodPost, site+"/gitlab?key="+secret, "{}", "X-Gitlab-Token", secret).Want(http.StatusOK)
	}
	c.Stop()
	content, err := os.ReadFile(filepath.Join(c.Dir, "access.log"))
	if log := string(content); err != nil || strings.Count(log, "handled request") != 7 || strings.Contains(log+c.Log(), secret) {
		t.Errorf("the access log (%v) has:\n%s", err, log)
	}
	inboundWantIn(t, string(content), `"uri":"/typo?a=1"`, `"status":502`)
	if n := len(c.LogLines("http.log.error", "connection refused")); n != 6 {
		t.Errorf("%d of the 6 failures are logged with their cause", n)
	}
	if !slices.ContainsFunc(app.Requests(), func(r testrig.Request) bool { return r.Header.Get("X-Gitlab-Token") == secret }) {
		t.Error("the requests that no source guards were changed on their way to the app")
	}
}

func TestALogEntryThatTheGatewayWritesHasCaddysUserAndLevelAndNoRedirectedSecret(t *testing.T) {
	t.Parallel()
	const secret, hashOfPW = harness.Hidden, "$2a$04$lSlKHMlGtl13Bmu6xfRIxu.WbFkn9xzUy7o0D9WYxqEBHJR5sU.IG"
	c := testrig.Start(t, "$SITE {\nlog {\noutput file $DIR/access.log\n}\nlog_level /private warn\nbasic_auth /private {\nbob "+hashOfPW+"\n}\n"+
		"webhook_verify /gitlab gitlab {\nscheme gitlab\nsecret "+secret+"\n}\nwebhook_verify /own own {\nscheme token {\nquery key\n}\nsecret "+secret+"\n}\n"+
		"handle_errors {\nrespond \"error page\" 404\n}\nroute {\nredir /old /new?{query}\nerror /missing 404\nrespond 204\n}\n}")
	testrig.Do(t, http.MethodGet, c.URL+"/old?key="+secret, "").Want(http.StatusFound)
	testrig.Do(t, http.MethodGet, strings.Replace(c.URL, "//", "//bob:pw@", 1)+"/private?key="+secret, "").Want(http.StatusNoContent)
	// A stranger cannot change how a request is handled and logged by adding the header.
	inboundWantIn(t, testrig.Do(t, http.MethodGet, c.URL+"/missing", "", "X-Gitlab-Token", "a guess").Body, "error page")
	c.Stop()
	content, err := os.ReadFile(filepath.Join(c.Dir, "access.log"))
	if err != nil || strings.Contains(string(content), secret) {
		t.Errorf("the access log (%v) has:\n%s", err, content)
	}
	inboundWantIn(t, string(content), `"user_id":"bob"`, `"level":"warn"`, `"status":302`)
}
