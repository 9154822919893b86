package console

import (
	"fmt"
	"net/http"
	"time"
)

// A period is a span of time that the chart can show.
type period struct {
	Name, Label string
	hours, step int
	Axis        []string
}

var periods = []period{
	{"24h", "24 hours", 24, 1, []string{"24 h ago", "18 h", "12 h", "6 h", "now"}},
	{"7d", "7 days", 7 * 24, 4, []string{"7 days ago", "", "5 d", "", "3 d", "", "1 d", "now"}},
}

func periodOf(r *http.Request) period {
	for _, p := range periods {
		if p.Name == r.URL.Query().Get("period") {
			return p
		}
	}
	return periods[0]
}

// A tally counts the successes and the failures in the period that begins at Start.
type tally struct {
	Start             time.Time
	Succeeded, Failed int64
}

// chartLabels are the texts of a chart. Empty is shown if there is no data, followed by the period's label.
type chartLabels struct{ Title, Succeeded, OneFailed, Failed, Icon, Empty, Hint string }

// A chart is successes and failures over time, as stacked bars.
type chart struct {
	// Page is the URL of the page that shows the chart.
	Page              string
	Labels            chartLabels
	Period            period
	Periods           []period
	Succeeded, Failed int64
	// Top and Middle are the values at the top and the middle of the vertical axis.
	Top, Middle int64
	Bars        []bar
}

// A bar is one column of the chart. Slot is the whole column, and Good and Bad are its two stacked parts.
// Their coordinates are percentages of the plot's size.
type bar struct {
	tally
	Slot, Good, Bad box
}

type box struct{ X, Y, Width, Height float64 }

// chart builds the current page's chart from one tally for each hour of the chosen period.
func (v *visit) chart(labels chartLabels, hours []tally) chart {
	c := newChart(periodOf(v.r), hours)
	c.Labels, c.Page = labels, "./"+localPath(v.r.URL.Path)
	return c
}

func newChart(p period, hours []tally) chart {
	c := chart{Period: p, Periods: periods, Bars: make([]bar, len(hours)/p.step)}
	var tallest int64
	for i, hour := range hours {
		b := &c.Bars[i/p.step]
		if i%p.step == 0 {
			b.Start = hour.Start
		}
		b.Succeeded, b.Failed = b.Succeeded+hour.Succeeded, b.Failed+hour.Failed
		c.Succeeded, c.Failed = c.Succeeded+hour.Succeeded, c.Failed+hour.Failed
		tallest = max(tallest, b.Succeeded+b.Failed)
	}
	c.Top = roundUp(tallest)
	c.Middle = c.Top / 2

	// A part that is not zero has a minimum height, so that one failure among a million successes is visible.
	const thinnest = 1.25
	height := func(n int64) float64 {
		if n == 0 {
			return 0
		}
		return max(100*float64(n)/float64(c.Top), thinnest)
	}
	slot := 100 / float64(len(c.Bars))
	for i := range c.Bars {
		b := &c.Bars[i]
		b.Slot = box{X: float64(i) * slot, Width: slot, Height: 100}
		x, width, good, bad := b.Slot.X+0.16*slot, 0.68*slot, height(b.Succeeded), height(b.Failed)
		b.Good, b.Bad = box{x, 100 - good, width, good}, box{x, 100 - good - bad, width, bad}
	}
	return c
}

// roundUp returns the top of an axis that fits n: the smallest round number that is at least n and can be
// halved.
func roundUp(n int64) int64 {
	for scale := int64(1); ; scale *= 10 {
		for _, digit := range []int64{2, 3, 4, 6, 8, 10} {
			if top := digit * scale; top >= n && top%2 == 0 {
				return top
			}
		}
	}
}

// Rate returns the percentage of attempts that succeeded. It rounds down, so it is 100% only if none failed.
func (c chart) Rate() string {
	if c.Succeeded+c.Failed == 0 {
		return "–"
	}
	return fmt.Sprintf("%g%%", float64(1000*c.Succeeded/(c.Succeeded+c.Failed))/10)
}
