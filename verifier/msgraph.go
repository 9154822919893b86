package verifier

import (
	"context"
	"encoding/json"
	"errors"
)

// msgraph verifies Microsoft Graph's notifications. Nothing is signed: each notification of a batch
// contains the secret, as clientState.
var msgraph = &mechanism{covers: noBody, parseSecret: textSecret, verify: verifyGraph, sign: signGraph}

func verifyGraph(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
	const form = "JSON with notifications in value"
	var state string
	var failure *Refusal
	notifications, readNotification := 0, jsonObject(jsonFields{"clientState": jsonScalar(&state)})
	refusal, err := parseStrictJSON(ctx, body, form, jsonObject(jsonFields{"value": jsonArray(func(j *strictJSON) error {
		state = ""
		if err := readNotification(j); err != nil {
			return err
		}
		if notifications++; !p.verifier.isSecret([]byte(state)) {
			failure = secretMismatch()
			return errJSONShape
		}
		return nil
	})}))
	switch {
	case failure != nil:
		return failure, nil
	case refusal == nil && err == nil && notifications == 0:
		return refuse(MalformedBody, "the body is not %s", form), nil
	}
	return refusal, err
}

func signGraph(secret []byte, d Draft) (signed Signed, err error) {
	var batch struct{ Value []json.RawMessage }
	if json.Unmarshal(d.Body, &batch) != nil || len(batch.Value) == 0 {
		return signed, errors.New(`the body must have notifications, as in {"value":[{"changeType":"created"}]}`)
	}
	for i, notification := range batch.Value {
		if batch.Value[i], err = withField(notification, "clientState", string(secret)); err != nil {
			return signed, err
		}
	}
	d.Body, err = withField(d.Body, "value", batch.Value)
	return d.signed(), err
}
