package leakcheck

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

// A leak is a fault in a config, with the advice on how to correct it.
type leak struct {
	guard      *guard
	fault, fix string
}

func (l *leak) Error() string {
	return fmt.Sprintf("%s is not safe: %s. To mend it, %s. If this check is wrong about your config, add allow_unguarded to that block",
		l.guard.firstLine(l.guard.Path), l.fault, l.fix)
}

// firstLine returns the first line of g's directive, with the given path.
func (g *guard) firstLine(path string) string {
	return strings.Join(strings.Fields("webhook_verify "+strings.TrimRight(path, "/")+" "+g.Source), " ")
}

func (g *guard) atTop(path string) string {
	return fmt.Sprintf("write `%s { … }` directly in the site block, outside any handle, handle_path or route", g.firstLine(path))
}

func (w *walk) String() string { return "a request for " + w.probe.RequestURI() + " on " + w.site.name }

func afterHandler(g *guard, w *walk) *leak {
	return &leak{g, fmt.Sprintf("it stands after the handler, such as reverse_proxy, that answers %s", w),
		fmt.Sprintf("move it to the start of its route, or %s", g.atTop(g.Path))}
}

func pathAlreadyChanged(w *walk, a upstreamRequest) *leak {
	g := a.evadedGuard
	return &leak{g, fmt.Sprintf("handle_path or a rewrite has already made %s into %s, which reaches %s unverified", w, cmp.Or(a.path, "/"), a.upstream),
		fmt.Sprintf("write `%s { … }` in its place, or %s", g.firstLine(a.path), g.atTop(w.probe.Path))}
}

func failureMasked(m maskedFailure, w *walk) *leak {
	g, path := m.verifiedBy, strings.TrimRight(w.probe.Path, "/")+"*"
	if m.in != nil {
		return &leak{g, fmt.Sprintf("when the app fails a queued webhook, the route of `to %s` answers 2xx, so it would count as delivered", m.in.name),
			"take the handle_response, replace_status or intercept out of that route, or have it answer with a failure"}
	}
	return &leak{g, fmt.Sprintf("when the app fails %s, a handle_response, replace_status, intercept or error route answers 2xx, so the sender would never retry", w),
		fmt.Sprintf("answer with a failure there, as in `respond 503` or `file_server { status 503 }`, or give webhooks a plain `reverse_proxy %s <upstream>` "+
			"that no intercept wraps", path)}
}

func shadowed(first, second *guard, w *walk) *leak {
	return &leak{second, fmt.Sprintf("%s must first pass %s, which has another sender's keys", w, first.firstLine(first.Path)),
		fmt.Sprintf("give each its own path and %s, where the longest path wins; for two keys of one sender, repeat secret in one block",
			second.atTop(w.probe.Path))}
}

func neverReached(g *guard, w *walk, a upstreamRequest) *leak {
	return &leak{g, fmt.Sprintf("%s never enters the block that it stands in, and reaches %s unverified", w, a.upstream), g.atTop(g.Path)}
}

func answeredFirst(g *guard, w *walk, a localAnswer) *leak {
	return &leak{g, fmt.Sprintf("%s never gets to it, and %s answers with a 2xx", w, a.answerer), g.atTop(cmp.Or(g.Path, "<path>"))}
}

func reachedUnverified(t target, w *walk, a upstreamRequest) *leak {
	g := t.verifiedBy
	found := &leak{guard: g, fault: fmt.Sprintf("%s reaches %s unverified", w, a.upstream)}
	if a.rewritten {
		found.fault += ", rewritten to " + cmp.Or(a.path, "/")
	}
	sent := widepath.Of(t.sent)
	switch {
	case t.path == "":
		found.fault += ", and a rewrite leaves webhooks for " + t.sent + " with no path, as its placeholder is empty or the sender's to choose"
		found.fix = "give that rewrite a matcher that leaves out " + t.sent + ", or give its map the line `default {path}`"
	case t.byQuery():
		found.fault += ", with the parameter " + g.query.Name + " that the app routes by"
		found.fix = fmt.Sprintf("on %s, %s, with no path and with the same query and keys; and take away any rewrite that adds that parameter",
			w.site.name, g.atTop(""))
	case strings.Contains(t.path, senderText):
		fixed, _, _ := strings.Cut(t.path, senderText)
		found.fault += ", where verified webhooks arrive as " + t.path + ", with their own tenant, id or type in place of " + senderText
		if fixed = fixed[:strings.LastIndex(fixed, "/")+1]; len(fixed) > 1 {
			found.fix = fmt.Sprintf("take that route away, or guard it too: on %s, %s, with the same keys", w.site.name, g.atTop(fixed))
		} else {
			found.fix = "begin the rewritten path with a fixed segment, such as /internal, and keep the site's other routes from that"
		}
	case t.pathRule.String() == "" && g.Path == "":
		found.fault += ", and without a path it is taken to guard all of that app"
		found.fix = "name the path at which the app takes webhooks: " + g.atTop("<path>") + ", in each site that leads there. " +
			"If the app routes by a parameter, as in /?wc-api=wc_stripe, write `query wc-api wc_stripe` in the block instead"
	case w.site == t.site && sent.Guards(widepath.Spell(w.probe.Path)):
		found.fault += ", and apps route that like " + cmp.Or(t.pathRule.String(), "/")
		found.fix = g.atTop(t.sent) + ": there it guards every spelling"
	default:
		found.fault += ", where verified webhooks arrive as " + cmp.Or(t.path, "/")
		path := w.probe.Path
		if !a.rewritten {
			path = t.path
		}
		found.fix = fmt.Sprintf("take that route away, or guard it too: on %s, %s, with the same keys", w.site.name, g.atTop(path))
	}
	return found
}

func (b skip) leak(w *walk) *leak {
	if _, isQueue := b.skipped.(*queue); isQueue {
		return &leak{b.verifiedBy, fmt.Sprintf("%s is verified and then answered by %s, so it skips `%s`, which matches it", w, b.answerer, b.skipped.firstLine()),
			fmt.Sprintf("move `%s` into the handle or route that has that %s, on the line above it and after any webhook_verify; "+
				"or, if these webhooks are not for the queue, give it a matcher that leaves them out", b.skipped.firstLine(), b.answerer)}
	}
	found := &leak{guard: b.verifiedBy, fault: fmt.Sprintf("%s is verified and then answered by %s, so it never gets to `%s`, which matches it",
		w, b.answerer, b.skipped.firstLine())}
	if path := strings.TrimRight(w.probe.Path, "/"); path != "" && path != unrelatedPath {
		found.fix = fmt.Sprintf("write `handle %s* { %s }` for the webhooks and `handle { %s … }` for the rest", path, b.skipped.firstLine(), b.answerer)
	} else {
		found.fix = fmt.Sprintf("write `handle { %s }`, and remove the %s", b.skipped.firstLine(), b.answerer)
	}
	found.fix += fmt.Sprintf("; or, if %s is meant to take some webhooks, write `handle <matcher> { %[1]s … }` beside `handle { %s }`", b.answerer, b.skipped.firstLine())
	return found
}

func queueGetsNothing(q *queue, s *site) error {
	fault := fmt.Sprintf("`%s` on %s would store nothing: it takes only what webhook_verify has verified, and", q.firstLine(), s.name)
	if len(s.guards) == 0 {
		return fmt.Errorf("%s this site has none. To mend it, write `webhook_verify <path> <source> { secret … }` in the site block; "+
			"for a sender that does not sign, such as one behind basic_auth, write `reverse_proxy %s` in place of the queue", fault, q.upstream())
	}
	return fmt.Errorf("%s no such request gets to it. To mend it, write `%s` after webhook_verify and outside handle_errors, "+
		"on the line above the handler that now answers the webhooks; a matcher on it must name the path as it is after any rewrite or handle_path", fault, q.firstLine())
}
