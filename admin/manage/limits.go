package manage

import (
	"time"
)

// The limits on callers' input. A limit on text is in characters, unless its comment says bytes.
const (
	MaxLabel         = 256 // an application's name, a groupName, a sessionId, a content type
	MaxDescription   = 2048
	MaxMetadata      = 64
	MaxMetadataKey   = 128
	MaxMetadataValue = 1024
	MaxEventTypes    = 256
	MaxChannels      = 32
	MaxTags          = 32
	MaxExpunged      = 1000 // the messages in one bulk erase
	MaxThrottleRate  = 65535
	MaxSessions      = 100
	MaxSchemas       = 128 << 10 // bytes

	MinSecretBytes = 24
	MaxSecretBytes = 75

	MaxHeaders     = 32
	MaxHeaderName  = 128
	MaxHeaderValue = 4096     // bytes
	MaxHeaderBytes = 16 << 10 // bytes of all names and values together

	DefaultLimit = 50
	MaxLimit     = 250

	// MaxLifetime is the longest lifetime of an application's token, and the longest grace period of a rotated
	// secret.
	MaxLifetime = 7 * 24 * time.Hour
	// MaxDelay is how far ahead a message can be scheduled.
	MaxDelay = 90 * 24 * time.Hour
	// MaxPayloadRetention is the longest retention that a message can ask for its payload.
	MaxPayloadRetention = 3650 * 24 * time.Hour
	// IdempotencyWindow is how long an idempotency key is remembered.
	IdempotencyWindow = 24 * time.Hour
)
