package api

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// Svix's API has changed over time, and some of its official SDKs fail on a response that others require. This
// file has every case in which a response depends on the SDK's language and version.

// An sdk is the official SDK that made a request. The zero value is any other caller.
type sdk struct {
	language string
	version  sdkVersion
}

// An sdkVersion is a major and a minor number.
type sdkVersion [2]int

var sdkUserAgent = regexp.MustCompile(`^svix-libs/(\d{1,4})\.(\d{1,4})[^/]*/([a-z]+)`)

func parseSDK(userAgent string) (s sdk) {
	if found := sdkUserAgent.FindStringSubmatch(userAgent); found != nil {
		s.language = found[3]
		s.version[0], _ = strconv.Atoi(found[1])
		s.version[1], _ = strconv.Atoi(found[2])
	}
	return s
}

func (s sdk) before(major, minor int) bool {
	return s.language != "" && slices.Compare(s.version[:], []int{major, minor}) < 0
}

// needsNoContent reports whether the SDK needs a 204 from a route that normally responds with a body. When the
// Kotlin and C# SDKs expect no body, they try to decode any body as a boolean, and fail.
func (s sdk) needsNoContent(r *route) bool {
	switch r.id {
	case "rotateSecret":
		return s.before(2, 6)
	case "resend":
		return (s.language == "kotlin" || s.language == "csharp") && !s.before(1, 57) && s.before(1, 77)
	}
	return false
}

// heldAs returns the state in which this caller is shown held deliveries. An SDK before 1.95 does not know
// their status, and fails on a whole list that contains it. It is shown them as abandoned, since both kinds
// wait to be recovered.
func (c *call) heldAs() outbound.State {
	if c.sdk.before(1, 95) && !strings.EqualFold(c.r.URL.Query().Get("expanded_statuses"), "true") {
		return outbound.Abandoned
	}
	return outbound.Held
}

// needsPlainObjects reports whether the SDK may fail on a payload for which isPlainObject is false. Only the
// JavaScript SDK can decode any JSON.
func (s sdk) needsPlainObjects() bool { return s.language != "" && s.language != "javascript" }

// refusesUnknownFields reports whether the SDK fails on any field that its models lack.
func (s sdk) refusesUnknownFields() bool {
	return !s.before(1, 39) && (s.language == "go" && s.before(1, 57) || s.language == "java" && s.before(1, 60))
}

const (
	strictMessage  = "id eventType eventId channels tags timestamp payload"
	strictEndpoint = "id uid url description disabled filterTypes channels rateLimit version createdAt updatedAt"
)

// strictFields lists, for each type of response, the fields that are known to the SDKs for which
// refusesUnknownFields is true. A type that is not listed has no other fields.
var strictFields = map[reflect.Type]string{
	reflect.TypeFor[*messageOut]():        strictMessage,
	reflect.TypeFor[endpointMessageOut](): strictMessage + " status nextAttempt",
	reflect.TypeFor[endpointOut]():        strictEndpoint + " metadata",
	reflect.TypeFor[messageEndpointOut](): strictEndpoint + " status nextAttempt",
	reflect.TypeFor[attemptOut]():         "id msgId endpointId url timestamp status triggerType responseStatusCode responseDurationMs response msg",
	reflect.TypeFor[secretOut]():          "key",
	reflect.TypeFor[statsOut]():           "success pending sending fail",
	reflect.TypeFor[tokenOut]():           "url token",
	reflect.TypeFor[taskOut]():            "id status task",
}

// fit removes the fields that the caller's SDK would refuse from an encoded response or item of a list. t is
// the Go type that object was encoded from.
func (c *call) fit(t reflect.Type, object []byte) []byte {
	if !c.sdk.refusesUnknownFields() || strictFields[t] == "" {
		return object
	}
	known := strings.Fields(strictFields[t])
	if c.route.id == "getTask" {
		known = append(known, "data")
	}
	// Neither call can fail, because object is this package's own encoding of a struct.
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields)
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return !slices.Contains(known, name) })
	if message, ok := fields["msg"]; ok {
		fields["msg"] = c.fit(reflect.TypeFor[*messageOut](), message)
	}
	fitted, _ := marshal(fields)
	return fitted
}
