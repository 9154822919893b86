package verifier

import "fmt"

// A Reason names why a request was not verified. The set is closed, so a
// Reason can label a metric.
type Reason string

// The reasons for which a request is refused.
const (
	MissingHeader           Reason = "missing_header"
	MalformedHeader         Reason = "malformed_header"
	RepeatedHeader          Reason = "repeated_header"
	TimestampTooOld         Reason = "timestamp_too_old"
	TimestampTooNew         Reason = "timestamp_too_new"
	TimestampInMilliseconds Reason = "timestamp_in_milliseconds"
	NoUsableSignature       Reason = "no_usable_signature"
	SignatureMismatch       Reason = "signature_mismatch"
	ChallengeUnsupported    Reason = "challenge_unsupported"
	MalformedBody           Reason = "malformed_body"
	SecretMismatch          Reason = "secret_mismatch"
	VerifyTokenMismatch     Reason = "verify_token_mismatch"
	WrongAudience           Reason = "wrong_audience"
	UntrustedKey            Reason = "untrusted_key"
	NoKey                   Reason = "no_key"
	// ProviderUnavailable is the Reason for ErrProviderUnavailable.
	ProviderUnavailable Reason = "provider_unavailable"
)

// A Refusal says why a request was not verified. Its Detail holds no secret
// and none of the request's own text, so it can be logged and sent back.
type Refusal struct {
	Reason Reason `json:"code"`
	Detail string `json:"detail"`
}

// Malformed reports whether the request did not have the scheme's format at all. It is false for a
// well-formed request that failed a check.
func (r *Refusal) Malformed() bool {
	switch r.Reason {
	case MissingHeader, MalformedHeader, RepeatedHeader, MalformedBody, ChallengeUnsupported:
		return true
	default:
		return false
	}
}

func (r *Refusal) String() string { return string(r.Reason) + ": " + r.Detail }

func refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func mismatch() *Refusal {
	return refuse(SignatureMismatch, "no signature matches: the key is wrong, or the request was changed on its way")
}

// mismatchUnless converts the result of a comparison to what a mechanism's verify returns: the error if
// there is one, a refusal if nothing matched, and otherwise two nils.
func mismatchUnless(matches bool, err error) (*Refusal, error) {
	if matches || err != nil {
		return nil, err
	}
	return mismatch(), nil
}
