package leakcheck

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// maxVisits limits the routes that are visited for one probe. Each undecided matcher can double their
// number.
const maxVisits = 20_000

// A probe is a request to follow through a site.
type probe struct {
	url.URL
	// targetPath is the path that an attacker wants the app to get. The walk tries it in each map input that a
	// sender controls.
	targetPath string
	// isWebhook makes the probe a sender's POST, which decides more matchers. It also makes the walk continue
	// past the handler that answers: see findSkipped.
	isWebhook bool
	// loose makes the walk try both results of a pattern that might match some path below the probe's.
	loose bool
}

// senderText stands for each {http.webhook.*} whose value the sender chooses, such as the event type or the tenant.
const senderText = "any-value"

func probeFor(path string) probe { return probe{URL: url.URL{Path: path}} }

// A request is the state of a probe on one branch of a walk. It is passed by value. Its slices are
// extended only with appendCopy, so that branches do not affect each other.
type request struct {
	url     url.URL
	earlier []string // its path before each rewrite
	// stripped is set once a prefix has been stripped from its path.
	stripped bool
	root     string
	// groups are the route groups that it has entered. Only one route of a group runs.
	groups []string
	// assumed has the result that this branch assumes for each undecided matcher so far.
	assumed []matchResult
	maps    []mapping
	// hostChanged is set once its Host is no longer the sender's.
	hostChanged bool

	verifiedBy  *guard // the guard that has verified it, or nil
	evadedGuard *guard // a guard whose path it had until a rewrite changed that
	passedQueue *queue // a queue that it passed before it was verified
	// queuedFor is the destination whose route it is in, if any.
	queuedFor  *destination
	intercepts []responseHandler
	// catch continues the walk after an error. It is nil if no route handles errors.
	catch func(request)
	// failedAt is the path that it had when the app failed it, or "" if the app has not.
	failedAt string
	inError  bool
	// answered is set when the walk continues past the handler that answered, to see which handlers stand
	// after that one.
	answered bool
	// answerer is the directive that answered it, if it was verified.
	answerer string
}

// appendCopy is append that never writes into list's array.
func appendCopy[T any](list []T, more ...T) []T { return append(slices.Clip(list), more...) }

// An upstreamRequest is a probe as an upstream gets it.
type upstreamRequest struct {
	upstream    string
	host        hostHeader
	path, query string
	// script is set if path is the file that PHP runs, and not the URL that PHP sees.
	script bool
	// mounted is set if path is the URL that PHP sees, and that URL has a prefix which the files under PHP's
	// root do not have.
	mounted                 bool
	rewritten               bool
	verifiedBy, evadedGuard *guard
}

// A walk follows one probe through one site, along every branch that it could take. It runs Caddy's own
// matchers and rewrites, so it cannot disagree with Caddy about those.
type walk struct {
	site     *site
	probe    probe
	http     *http.Request
	replacer *caddy.Replacer
	// maps and verifiedBy are those of the request that load was last called with.
	maps       []mapping
	verifiedBy *guard
	mapDepth   int
	visits     int
	// incomplete is set if there were more branches than the walk could follow.
	incomplete bool
	// senderControlsMap is set if a map lets the sender choose its output.
	senderControlsMap bool

	upstreamRequests []upstreamRequest
	// forwarders are the proxies and queues that took the probe.
	forwarders []forwarder
	// queued has the queues that took it, each with the guard that had verified it.
	queued []queueSource
	// unanswered is set if it ran past the last handler on some branch, and answered if a handler answered it
	// on some branch.
	unanswered, answered bool
	// localAnswers and skips are recorded only for a probe that is a webhook.
	localAnswers []localAnswer
	skips        []skip
	// verifiers are the guards that verified the probe, and served are those of them whose request a handler
	// then answered. tooLate are the guards that stand after the handler that answered.
	verifiers, served, tooLate []*guard
	masked                     []maskedFailure
	// conflicts are pairs of the guard that verified the probe and a later guard, of another source, that also
	// guards it.
	conflicts [][2]*guard
}

// A maskedFailure is a failure of the app that a handler turned into a 2xx. in is the destination in whose
// route that happened, or nil if it happened in the site.
type maskedFailure struct {
	verifiedBy *guard
	in         *destination
}

func (s *site) walk(p probe) *walk {
	w := &walk{site: s, probe: p, replacer: caddy.NewReplacer()}
	r := &http.Request{Method: http.MethodPost, Host: s.host, URL: &p.URL, Header: http.Header{}, RequestURI: p.RequestURI()}
	w.http = caddyhttp.PrepareRequest(r, w.replacer, nil, new(caddyhttp.Server))
	w.replacer.Map(w.mapOutput)
	w.replacer.Map(w.webhookPlaceholder)
	s.routes.run(w, request{url: w.probe.URL, catch: func(r request) {
		r.url, r.catch = w.probe.URL, nil
		s.errors.run(w, r, end)
	}}, w.reachEnd)
	return w
}

func (w *walk) webhookPlaceholder(key string) (any, bool) {
	switch name, is := strings.CutPrefix(key, "http.webhook."); {
	case !is || w.verifiedBy == nil:
		return "", is
	case name == "source":
		return w.verifiedBy.Source, true
	case name == "id" || name == "type" || name == "tenant" && w.verifiedBy.Tenants:
		return senderText, true
	}
	return "", true
}

func end(request) {}

// reachEnd ends a branch on which no handler is left.
func (w *walk) reachEnd(r request) { w.unanswered = w.unanswered || !r.answered && r.failedAt == "" }

// load makes r the request that matchers and placeholders see, and returns it as an http.Request.
func (w *walk) load(r request) *http.Request {
	*w.http.URL, w.maps, w.verifiedBy = r.url, r.maps, r.verifiedBy
	return w.http
}

func (routes subroute) run(w *walk, r request, next func(request)) {
	pick := byURL
	if w.probe.isWebhook {
		pick = asWebhook
	} else if w.probe.loose {
		pick = looselyBelow(r.url.Path)
	}
	for i, rt := range routes {
		if w.visits++; w.visits > maxVisits {
			w.incomplete = true
			return
		}
		if rt.group != "" && slices.Contains(r.groups, rt.group) {
			continue
		}
		rest := func(r request) { routes[i+1:].run(w, r, next) }
		v := rt.when.decide(w.load(r), pick)
		switch {
		case v == matchResult{holds: true}, slices.Contains(r.assumed, v):
			rt.enter(w, r, rest)
			return
		case v.unknown != "" && !slices.Contains(r.assumed, v.negated()):
			met := r
			met.assumed = appendCopy(r.assumed, v)
			rt.enterIfMapsAllow(w, met, rest)
			r.assumed = appendCopy(r.assumed, v.negated())
		}
	}
	next(r)
}

func (rt route) enter(w *walk, r request, next func(request)) {
	if rt.group != "" {
		r.groups = appendCopy(r.groups, rt.group)
	}
	if rt.terminal {
		next = w.reachEnd
	}
	if outer := r.catch; len(rt.errors) > 0 {
		r.catch = func(r request) {
			r.catch = outer
			rt.errors.run(w, r, next)
		}
	}
	var files []string
	rt.when.each(func(c condition) { files = append(files, c.tryFiles...) })
	if len(files) == 0 || !rt.rewrites() {
		runSteps(rt.steps, w, r, next)
		return
	}
	// Any of the files may be the first that exists.
	for _, file := range files {
		w.load(r)
		if found := path.Join("/", w.replacer.ReplaceAll(file, "")); !strings.HasPrefix(file, "=") && !isScriptInScript(found) {
			w.replacer.Set("http.matchers.file.relative", found)
			runSteps(rt.steps, w, r, next)
		}
	}
}

// isScriptInScript reports whether file is like /pay.php/index.php, which
// php_fastcgi looks for and never finds.
func isScriptInScript(file string) bool {
	return strings.Contains(file, ".php/") && strings.HasSuffix(file, ".php")
}

func runSteps(steps []step, w *walk, r request, next func(request)) {
	if len(steps) == 0 {
		next(r)
		return
	}
	steps[0].run(w, r, func(r request) { runSteps(steps[1:], w, r, next) })
}
