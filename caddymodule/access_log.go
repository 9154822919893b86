package caddymodule

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// serveLogged runs serve, and logs the request in place of Caddy. redacted is r without its secrets.
//
// Caddy copies each request for its access and error logs before any handler runs, and redacts only Authorization and
// cookies. A scheme with its secret in another header or in the query would have that secret logged. So Caddy's
// access log entry is skipped and imitated, and a handler's error is answered here and never reaches Caddy.
func (v *Verify) serveLogged(w http.ResponseWriter, r, redacted *http.Request, serve func(http.ResponseWriter) error) {
	began, answer := time.Now(), caddyhttp.NewResponseRecorder(w, nil, nil)
	defer func() { v.logAccess(r, redacted, answer, time.Since(began)) }()
	if err := serve(answer); err != nil {
		v.answerError(answer, redacted, err)
	}
}

// logAccess writes a request's access log entry as Caddy would, and has Caddy skip its own.
func (v *Verify) logAccess(r, redacted *http.Request, answer caddyhttp.ResponseRecorder, took time.Duration) {
	logs := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server).Logs
	if skipped, _ := caddyhttp.GetVar(r.Context(), caddyhttp.LogSkipVar).(bool); skipped || logs == nil {
		return
	}
	caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
	level := zap.InfoLevel
	if answer.Status() >= http.StatusInternalServerError {
		level = zap.ErrorLevel
	}
	if name, isSet := caddyhttp.GetVar(r.Context(), caddyhttp.LogLevelVar).(string); isSet {
		if chosen, err := zapcore.ParseLevel(name); err == nil && chosen <= zap.ErrorLevel {
			level = chosen
		}
	}
	header := answer.Header().Clone()
	if header.Get("Location") != "" {
		header.Set("Location", "REDACTED") // a redirect often repeats the query
	}
	user, _ := placeholdersOf(r).GetString("http.auth.user.id")
	for _, name := range accessLogNames(logs, redacted) {
		v.httpLog.Named("access").Named(name).Log(level, "handled request",
			zap.Object("request", caddyhttp.LoggableHTTPRequest{Request: redacted, ShouldLogCredentials: logs.ShouldLogCredentials}),
			zap.Int64("bytes_read", max(redacted.ContentLength, 0)), zap.String("user_id", user), zap.Duration("duration", took),
			zap.Int("size", answer.Size()), zap.Int("status", answer.Status()),
			zap.Object("resp_headers", caddyhttp.LoggableHTTPHeader{Header: header, ShouldLogCredentials: logs.ShouldLogCredentials}))
	}
}

// answerError logs a handler's error and answers with its status, as Caddy does in a site without handle_errors.
func (v *Verify) answerError(w http.ResponseWriter, redacted *http.Request, err error) {
	status, cause := v.gate.Host.Failure(err)
	status, level := cmp.Or(status, http.StatusInternalServerError), zap.DebugLevel
	if status >= http.StatusInternalServerError {
		level = zap.ErrorLevel
	}
	v.httpLog.Named("error").Log(level, cmp.Or(cause, err).Error(),
		zap.Object("request", caddyhttp.LoggableHTTPRequest{Request: redacted}), zap.Int("status", status))
	w.WriteHeader(status)
}

// redactForLog returns a copy of the request as it arrived, without the secrets that Caddy would write to
// a log. It returns nil if the request has none.
func (v *Verify) redactForLog(r *http.Request) *http.Request {
	all := v.app.verifiers.withSecrets
	if len(all) == 0 {
		return nil
	}
	sent := *r
	sent.RequestURI = r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).RequestURI
	return v.gate.WithoutSecrets(&sent, all)
}

// accessLogNames returns the names of the access logs that Caddy would write a request to: those that
// log_name chose, or else those of the request's host.
func accessLogNames(logs *caddyhttp.ServerLogConfig, r *http.Request) (names []string) {
	host := (&url.URL{Host: r.Host}).Hostname()
	matches := func(pattern string) bool { return certmagic.MatchWildcard(host, pattern) }
	names, mapped := logs.LoggerNames[host]
	for pattern, ofPattern := range logs.LoggerNames {
		if !mapped && matches(pattern) {
			names, mapped = ofPattern, true
		}
	}
	if !mapped && (logs.SkipUnmappedHosts || slices.ContainsFunc(logs.SkipHosts, matches)) {
		return nil
	} else if !mapped {
		names = []string{logs.DefaultLoggerName}
	}
	if chosen, ok := caddyhttp.GetVar(r.Context(), caddyhttp.AccessLoggerNameVarKey).([]any); ok {
		names = nil
		for _, name := range chosen {
			text, _ := name.(string)
			names = append(names, text)
		}
	}
	return names
}
