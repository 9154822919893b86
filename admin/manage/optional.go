package manage

import (
	"cmp"
)

// The fields of an edit are pointers, so that nil can mean "not given". These helpers work on such fields.

// valueOrZero returns the value of an optional field, or the zero value if it was not given.
func valueOrZero[T any](field *T) (value T) {
	setIfGiven(&value, field)
	return value
}

// setIfGiven copies an optional field, if it was given.
func setIfGiven[T any](to, field *T) {
	if field != nil {
		*to = *field
	}
}

// clearIfAbsent turns a field that was not given, which would keep the stored value, into one that clears it.
func clearIfAbsent[T any](field *T) *T { return cmp.Or(field, new(T)) }
