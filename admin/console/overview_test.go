package console

import (
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// An endpoint is behind only after a minute, which is too long to wait in an end-to-end test.
func TestOverviewTellsOfAnEndpointThatIsBehind(t *testing.T) {
	if onTime := (store.Standing{Overdue: lateAfter}); urgency(onTime) != 0 {
		t.Errorf("%+v needs attention", onTime)
	}
	behind := store.Standing{Overdue: 5 * time.Minute}
	view := sendingOverview{Late: late(behind), Unlisted: 3, Unhealthy: []unhealthyEndpoint{
		{endpointHealth: endpointHealth{Standing: behind, To: new(outbound.Endpoint)}, App: new(outbound.Application)},
	}}
	view.Add(behind)
	var out strings.Builder
	if err := templates()["overview"].ExecuteTemplate(&out, "content", page{View: overviewView{Sending: &view}}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Some attempts start 5 min late", "Behind", "And 3 more", "Show more"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the overview lacks %q", want)
		}
	}
}
