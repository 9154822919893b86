package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
	"github.com/caddywebhooks/caddy-webhooks/delivery"
)

// setDuration checks a configured duration and stores it. Zero leaves the default that *to already has, as
// it does in setNumber.
func setDuration(name string, to *time.Duration, value caddy.Duration) error {
	if value < 0 {
		return fmt.Errorf("%s must be a positive duration, such as %s", name, cmp.Or(*to, time.Hour))
	}
	*to = cmp.Or(time.Duration(value), *to)
	return nil
}

func setSchedule(to *delivery.Schedule, gaps []caddy.Duration) error {
	if gaps == nil {
		return nil
	}
	if len(gaps) == 0 || slices.Min(gaps) <= 0 {
		return errors.New("retry_schedule must be one or more positive durations, such as 5s 1m 1h")
	}
	*to = nil
	for _, gap := range gaps {
		*to = append(*to, time.Duration(gap))
	}
	return nil
}

func setNumber[N int | int64](name string, to *N, value, most N) error {
	if value < 0 || value > most {
		return fmt.Errorf("%s must be from 1 to %d", name, most)
	}
	*to = cmp.Or(value, *to)
	return nil
}

// resolveOptional is resolveRequired for a setting that may be empty, in which case it does not call use.
func resolveOptional(name, value string, use func(string) error) error {
	if value == "" {
		return nil
	}
	return resolveRequired(name, value, use)
}

// resolveRequired expands a setting's placeholders and passes the result to use. It puts the setting's
// name in front of any error.
func resolveRequired(name, value string, use func(string) error) error {
	text, err := setting.Resolve(name, value)
	if err != nil {
		return err
	}
	if err := use(text); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
