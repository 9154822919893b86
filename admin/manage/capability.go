package manage

import (
	"slices"
	"strings"
)

// A Capability is a bit set of permissions.
type Capability uint

// The capabilities. A read-only token has ViewBase alone.
const (
	// ViewBase allows reading everything except secrets and what may contain one: see redact.go.
	ViewBase Capability = 1 << iota
	// ViewEndpointSecret allows reading signing secrets, header values, whole URLs and response bodies.
	ViewEndpointSecret
	// ManageEndpointSecret rotates and reads secrets.
	ManageEndpointSecret
	// ManageTransformations allows nothing. It is accepted because Svix's SDKs may ask for it.
	ManageTransformations
	// CreateAttempts resends, recovers, replays and sends examples.
	CreateAttempts
	// ManageEndpoint creates, edits, enables, disables and deletes endpoints,
	// and includes ManageEndpointSecret.
	ManageEndpoint

	// Only the operator's tokens can have the capabilities below. Their Role says which.

	// ViewAll allows reading every application, everything about received webhooks, and the audit log.
	ViewAll
	// Publish publishes to any application.
	Publish
	// Operate allows every change that the capabilities above do not cover.
	Operate

	// AppTokenCapabilities are all the capabilities that an application's token can have.
	AppTokenCapabilities = ViewAll - 1
)

var capabilityNames = []string{
	"ViewBase", "ViewEndpointSecret", "ManageEndpointSecret", "ManageTransformations", "CreateAttempts", "ManageEndpoint",
}

// ParseCapabilities parses the names of a token's capabilities, and adds the capabilities that those imply.
func ParseCapabilities(names []string) (c Capability, err error) {
	for _, name := range names {
		i := slices.Index(capabilityNames, name)
		if i < 0 || len(names) > len(capabilityNames) {
			return 0, Invalid("capabilities", "must list some of %s", strings.Join(capabilityNames, ", "))
		}
		c |= 1 << i
	}
	if c&ViewBase == 0 {
		return 0, Invalid("capabilities", "must include ViewBase")
	}
	if c&ManageEndpoint != 0 {
		c |= ManageEndpointSecret
	}
	if c&ManageEndpointSecret != 0 {
		c |= ViewEndpointSecret
	}
	return c, nil
}

// String returns the names of the capabilities, joined by commas. It leaves out those that only the operator
// has.
func (c Capability) String() string {
	var names []string
	for i, name := range capabilityNames {
		if c&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
