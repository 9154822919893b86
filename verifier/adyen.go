package verifier

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

// adyenPayments verifies Adyen's payment events. Each item in the body has its own signature, over eight
// of its fields. An item's pspReference, eventCode and success together serve as its id. Adyen does not
// promise that they are unique, so that id is treated as one that is not signed.
var adyenPayments = &mechanism{covers: someFields, signsType: true, parseSecret: secretParsers["hex"], verify: verifyAdyen, sign: signAdyen}

const adyenItemName = "NotificationRequestItem"

type adyenItem struct {
	reference, original, account, merchantReference, value, currency, code, success string

	signature string
}

func (i *adyenItem) rule() jsonRule {
	return jsonObject(jsonFields{adyenItemName: jsonObject(jsonFields{
		"pspReference": jsonScalar(&i.reference), "originalReference": jsonScalar(&i.original),
		"merchantAccountCode": jsonScalar(&i.account), "merchantReference": jsonScalar(&i.merchantReference),
		"amount":    jsonObject(jsonFields{"value": jsonScalar(&i.value), "currency": jsonScalar(&i.currency)}),
		"eventCode": jsonScalar(&i.code), "success": jsonScalar(&i.success),
		"additionalData": jsonObject(jsonFields{"hmacSignature": jsonScalar(&i.signature)}),
	})})
}

func (i *adyenItem) signedText() string {
	return strings.Join([]string{i.reference, i.original, i.account, i.merchantReference, i.value, i.currency, i.code, i.success}, ":")
}

// isUnambiguous reports whether the signed text can be split into fields in only one way. Adyen joins the
// fields with ':' and does not escape it, so only merchantReference may contain one.
func (i *adyenItem) isUnambiguous() bool {
	return !strings.Contains(i.reference+i.original+i.account+i.value+i.currency+i.code+i.success, ":")
}

// eachAdyenItem calls visit for each of a body's notificationItems, and stops at visit's first error.
func eachAdyenItem(ctx context.Context, body Body, visit func(*adyenItem) error) (*Refusal, error) {
	var item adyenItem
	readItem := item.rule()
	return parseStrictJSON(ctx, body, "JSON with notificationItems, and the request has no hmacsignature header",
		jsonObject(jsonFields{"notificationItems": jsonArray(func(j *strictJSON) error {
			item = adyenItem{}
			if err := readItem(j); err != nil {
				return err
			}
			return visit(&item)
		})}))
}

func verifyAdyen(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
	failure := requireType(p.request.Header, "application/json")
	if failure != nil {
		return failure, nil
	}
	items := 0
	refusal, err := eachAdyenItem(ctx, body, func(item *adyenItem) error {
		switch signature, err := base64.StdEncoding.DecodeString(item.signature); {
		case item.signature == "":
			failure = refuse(MalformedBody, "an item has no additionalData.hmacSignature: give the webhook an HMAC key at Adyen")
		case err != nil || !item.isUnambiguous() || !p.verifier.matchesText(sha256.New, item.signedText(), signature):
			failure = mismatch()
		}
		if failure != nil {
			return errJSONShape
		}
		items++
		p.envelope.id, p.envelope.eventType = item.reference+":"+item.code+":"+item.success, item.code
		return nil
	})
	switch {
	case failure != nil:
		return failure, nil
	case refusal == nil && err == nil && items == 0:
		return refuse(MalformedBody, "the body has no notificationItems, and the request has no hmacsignature header"), nil
	case items > 1:
		p.envelope.id, p.envelope.eventType = "", ""
	}
	return refusal, err
}

// signAdyen signs each item of a payment event, or the whole of any other body.
func signAdyen(secret []byte, d Draft) (signed Signed, err error) {
	var signatures []string
	refusal, _ := eachAdyenItem(context.Background(), memoryBody{d.Body}, func(item *adyenItem) error { // reading memory does not fail
		signatures = append(signatures, base64.StdEncoding.EncodeToString(macOf(sha256.New, secret, item.signedText())))
		return nil
	})
	if !valueAt(memoryBody{d.Body}.Open(), "notificationItems").exists() {
		return d.signed(Header{"HmacSignature", base64.StdEncoding.EncodeToString(macOf(sha256.New, secret, string(d.Body)))}), nil
	}
	var event struct {
		NotificationItems []map[string]map[string]json.RawMessage
	}
	if refusal != nil || json.Unmarshal(d.Body, &event) != nil {
		return signed, errAdyenItems
	}
	for i, wrapper := range event.NotificationItems {
		item := wrapper[adyenItemName]
		if item == nil {
			return signed, errAdyenItems
		}
		if item["additionalData"] == nil {
			item["additionalData"] = []byte("{}")
		}
		if item["additionalData"], err = withField(item["additionalData"], "hmacSignature", signatures[i]); err != nil {
			return signed, err
		}
	}
	d.Body, err = withField(d.Body, "notificationItems", event.NotificationItems)
	return d.signed(Header{"Content-Type", "application/json"}), err
}

var errAdyenItems = errors.New(`notificationItems must be a list of {"` + adyenItemName + `": {…}}`)
