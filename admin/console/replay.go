package console

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
)

// The formats in which a datetime-local input submits a time. Browsers leave out the seconds if they are 0.
const timeField, timeFieldWithoutSeconds = "2006-01-02T15:04:05", "2006-01-02T15:04"

// A replayChoice is the replay form's fields, as text. Its times are in UTC.
type replayChoice struct{ Since, Until, Types, Status string }

func (v *visit) replayChoice() replayChoice {
	return replayChoice{v.r.FormValue("since"), v.r.FormValue("until"), v.r.FormValue("types"), v.r.FormValue("status")}
}

func (c replayChoice) parse() (r manage.Replay, err error) {
	r.EventTypes, r.Status = splitList(c.Types), c.Status
	if r.Since, err = parseTimeField("since", c.Since); err != nil {
		return r, err
	}
	if r.Until, err = parseTimeField("until", c.Until); !r.Until.IsZero() {
		r.Until = r.Until.Add(time.Second - time.Millisecond) // include the whole of that second
	}
	return r, err
}

// parseTimeField returns the zero time for an empty field.
func parseTimeField(name, text string) (time.Time, error) {
	for _, layout := range []string{timeField, timeFieldWithoutSeconds} {
		if t, err := time.Parse(layout, text); err == nil || text == "" {
			return t, nil
		}
	}
	return time.Time{}, manage.Invalid(name, "must be a date and a time, such as 2027-01-05T09:30")
}

// A replayCount is the replay form, with the number of deliveries that it selects.
type replayCount struct {
	replayChoice
	Problem *manage.Problem
	// Counted is set once Count has been computed. If Exact is false, there may be more than Count.
	Counted, Exact bool
	Count          int
	// CountedUntil is the end of the time range that was counted. The replay uses the same end, so it sends
	// nothing that arrived after the count.
	CountedUntil string
}

// countReplay reads the replay form from the query, and counts what it selects. Before the form's first
// submission, it only fills in the defaults.
func (v *visit) countReplay(count func(manage.Replay) (n int, exact bool, err error)) (replayCount, error) {
	c, now := replayCount{replayChoice: v.replayChoice()}, time.Now().UTC()
	if !v.r.Form.Has("since") {
		c.Since = now.Add(-time.Hour).Format(timeFieldWithoutSeconds)
		return c, nil
	}
	r, err := c.parse()
	if err == nil {
		if (r.Until.IsZero() || r.Until.After(now)) && r.Since.Before(now) {
			r.Until = now
		}
		c.Count, c.Exact, err = count(r)
	}
	if err == nil {
		c.Counted, c.CountedUntil = true, r.Until.Format(time.RFC3339Nano)
	} else if c.Problem = v.formProblem(err); c.Problem == nil {
		return c, err
	}
	return c, nil
}

// countedReplay parses the posted form that starts the replay which countReplay has counted.
func (v *visit) countedReplay() (manage.Replay, error) {
	r, err := v.replayChoice().parse()
	if err != nil {
		return r, err
	}
	if r.Until, err = time.Parse(time.RFC3339, v.field("counted_until")); err != nil {
		return r, errBadForm
	}
	return r, nil
}

type replayView struct {
	destination
	replayCount
}

func (v *visit) replayForm() (err error) {
	var view replayView
	if err := v.session.Require(manage.Operate); err != nil {
		return err
	}
	if view.destination, err = v.findDestination(); err != nil {
		return err
	}
	view.replayCount, err = v.countReplay(func(r manage.Replay) (int, bool, error) {
		return v.session.CountReplay(v.r.Context(), view.Source, view.Name, r)
	})
	if err != nil {
		return err
	}
	return v.render(page{Name: "replay", Title: "Replay · " + view.Name, Tab: "sources", status: statusOf(view.Problem)}, view)
}

func (v *visit) startReplay() error {
	r, err := v.countedReplay()
	if err != nil {
		return err
	}
	if _, err := v.session.StartReplay(v.r.Context(), v.sourceName(), v.destinationName(), r); err != nil {
		return err
	}
	return v.redirect(destinationPath(v.sourceName(), v.destinationName()), "replaying")
}
