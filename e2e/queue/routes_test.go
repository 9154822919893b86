package queue

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// everyByte is a body that any change of encoding would spoil.
func everyByte(n int) string {
	body := make([]byte, n)
	for i := range body {
		body[i] = byte(i + i/256)
	}
	return string(body)
}

// phpApp stores each request's body in a file named by its id, once the file "up" exists.
const phpApp = `<?php
if (!file_exists(__DIR__ . '/up')) { http_response_code(503); exit; }
$name = __DIR__ . '/got-' . $_SERVER['HTTP_WEBHOOK_ID'];
file_put_contents($name, $_SERVER['REQUEST_URI'] . ' ' . $_SERVER['REMOTE_ADDR'] . ' ' . file_get_contents('php://input'));
`

func TestQueueReachesPHPAUnixSocketAndBalancedUpstreamsAfterAKill(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		php, root, one, other := testrig.StartPHP(t), t.TempDir(), testrig.NewReceiver(t), testrig.NewReceiver(t)
		one.Down()
		other.Down()
		socketDir, err := os.MkdirTemp("", "sock") // a test's own folder has too long a path for a socket
		must(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(socketDir) })
		socket := filepath.Join(socketDir, "app.sock")
		must(t, os.WriteFile(filepath.Join(root, "index.php"), []byte(phpApp), 0o600))
		c := testrig.Start(t, harness.Global(store)+harness.Admin()+harness.QueueSite("", fmt.Sprintf(`retry_schedule 100ms
			to php {
				route {
					root * %s
					php_fastcgi %s
				}
			}
			to socket {
				route {
					reverse_proxy unix/%s {
						header_up X-Seen "{http.webhook.source} {http.webhook.id} [{http.webhook.type}] {client_ip}"
					}
					# A route keeps its order, so this comes too late.
					rewrite * /late
				}
			}
			to balanced {
				route {
					rewrite * /internal{path}
					reverse_proxy %s %s {
						lb_policy round_robin
					}
				}
			}`, root, php, socket, one.Addr, other.Addr)))
		bodies := map[string]string{}
		for i, size := range []int{0, 1, 255, 4096, 70_000, 1 << 20} {
			id := fmt.Sprint("id", i)
			bodies[id] = everyByte(size)
			testrig.Do(t, http.MethodPost, c.URL2+"/hooks?n=1", bodies[id], testrig.Signed(testrig.Secret, id, time.Now(), bodies[id])...).Want(http.StatusAccepted)
		}
		c.Kill()

		must(t, os.WriteFile(filepath.Join(root, "up"), nil, 0o600))
		one.Up()
		other.Up()
		behindSocket := testrig.NewReceiver(t)
		listener, err := net.Listen("unix", socket)
		must(t, err)
		server := &http.Server{Handler: behindSocket}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		c.Restart()

		// No request goes to Caddy until the apps have all of them.
		for _, r := range behindSocket.Wait(len(bodies)) {
			if r.Body != bodies[r.ID()] || r.URI != "/hooks?n=1" || r.Header.Get("X-Seen") != "shop "+r.ID()+" [] 127.0.0.1" {
				t.Errorf("the socket got %d bytes at %s with %v", len(r.Body), r.URI, r.Header)
			}
		}
		testrig.Eventually(t, "the balanced upstreams to have all", func() bool { return one.Count()+other.Count() >= len(bodies) })
		for _, r := range slices.Concat(one.Wait(1), other.Wait(1)) {
			if r.Body != bodies[r.ID()] || r.URI != "/internal/hooks?n=1" {
				t.Errorf("an upstream got %d bytes at %s", len(r.Body), r.URI)
			}
		}
		for id, body := range bodies {
			testrig.Eventually(t, "PHP to have "+id+" byte for byte", func() bool {
				got, _ := os.ReadFile(filepath.Join(root, "got-"+id))
				return string(got) == "/hooks?n=1 127.0.0.1 "+body
			})
		}
		for _, name := range []string{"php", "socket", "balanced"} {
			harness.AwaitQueue(t, c, "shop/"+name, harness.Stats{Delivered: len(bodies)})
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestQueueURLKeepsCredentialsAndIgnoresTheEnvironmentsProxy(t *testing.T) {
	t.Parallel()
	app, proxy := testrig.NewReceiver(t), testrig.NewReceiver(t)
	// Go sends nothing for localhost or 127.0.0.1 to a proxy, so this is another spelling of the receiver's address.
	url := strings.Replace(app.URL, "//127.0.0.1", "//user:p%40ss@0.0.0.0", 1)
	c := testrig.Start(t, harness.QueueSite("{env.APP}", "retry_schedule 50ms"), "APP="+url, "HTTP_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	harness.Queue(t, c, "id1").Want(http.StatusAccepted)
	got := app.Wait(1)[0]
	if user, password, _ := (&http.Request{Header: got.Header}).BasicAuth(); user != "user" || password != "p@ss" || proxy.Count() != 0 || got.Header.Get("Accept-Encoding") != "" {
		t.Errorf("the app got %v, and the proxy %d requests", got.Header, proxy.Count())
	}
}

func TestQueueConfigsThatAreWrongOrLeakAreRefused(t *testing.T) {
	t.Parallel()
	const app = "127.0.0.1:9"
	route := func(directives string) string { return "to app {\nroute {\n" + directives + "\n}\n}" }
	harness.WantRefusals(t, func(_ *testrig.Caddy, setting string) string {
		block, rest, _ := strings.Cut(setting, " | ")
		return strings.Replace(harness.QueueSite("", block), `respond "passed on"`, rest, 1)
	}, map[string]string{
		"":                                       "needs one upstream URL",
		"to app":                                 "either an upstream URL or a route",
		"to http://u:" + harness.Hidden + "@app": "the name is",
		"to app http://" + app + "/path":         "takes no path",
		"to app http://a\nto app http://a":       "given twice",
		"to app http://a {\nroute {\nrespond 200\n}\n}":                            "not both",
		"to app {\nroute\n}":                                                       "route",
		"to app http://a {\nevent_types invoice*\n}":                               "event_types",
		"to app http://a {\nretention 1h\n}":                                       "retention",
		"to app http://a\nrate 0":                                                  "rate",
		"to app http://a\nrate NaN":                                                "rate",
		"to app http://a\nconcurrency 0":                                           "concurrency",
		"to app http://a\ngive_up_after never":                                     "give_up_after",
		"to default http://a | webhook_queue /hooks/b http://b":                    "to default",
		"to app http://a | webhook_queue /hooks/b {\nto app http://b\n}":           "two destinations named app",
		route("no_such_directive"):                                                 "no_such_directive",
		route("webhook_queue http://a"):                                            "cannot stand in the route",
		route("respond 200\nreverse_proxy " + app):                                 "never gets to",
		route("reverse_proxy " + app + " {\nhandle_response {\nrespond 200\n}\n}"): "the route of `to app` answers 2xx",
		"to http://u:" + harness.Hidden + "@app {\nbogus 1\n}":                     "the name is",
		route("rewrite * /{http.webhook.source}{path}\nreverse_proxy "+app) + " | reverse_proxy /shop/* " + app:          "/shop/hooks",
		route("rewrite * /{http.webhook.type}{path}\nreverse_proxy "+app) + " | reverse_proxy " + app:                    "begin the rewritten path with a fixed segment",
		route("rewrite * /events/{http.webhook.type}/in\nreverse_proxy "+app) + " | reverse_proxy /events/a.b/in " + app: "webhook_verify /events shop",
		route("rewrite * /internal{path}\nreverse_proxy "+app) + " | reverse_proxy " + app:                               "/internal/hooks",
	})
}
