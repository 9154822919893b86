package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// A goal is what a figure must reach, and what we aim for. Either may be 0,
// for none.
type goal struct {
	must, aim float64
	atMost    bool
}

func atLeast(must, aim float64) goal { return goal{must, aim, false} }
func atMost(must, aim float64) goal  { return goal{must, aim, true} }

func (g goal) verdict(figure float64) string {
	meets := func(bound float64) bool { return figure == bound || figure < bound == g.atMost }
	switch {
	case g.must == 0:
		return ""
	case g.aim != 0 && meets(g.aim):
		return "aim met"
	case meets(g.must):
		return "met"
	}
	return "MISSED"
}

func (g goal) bound(value float64) string {
	switch {
	case value == 0:
		return ""
	case g.atMost:
		return fmt.Sprint("<= ", value)
	}
	return fmt.Sprint(">= ", value)
}

// A row compares the product with a base, round by round. Without a base, the
// goal applies to the product's own figure.
type row struct {
	name          string
	unit          string // a format for one figure
	base, product []float64
	goal          goal
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func printRows(w io.Writer, rows []row) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nmeasure\tbase\tproduct\tratio (range)\tmust\taim\t")
	for _, r := range rows {
		figure, base, ratio := median(r.product), "", ""
		if r.base == nil && len(r.product) > 1 {
			ratio = fmt.Sprintf("("+r.unit+"-"+r.unit+")", slices.Min(r.product), slices.Max(r.product))
		} else if r.base != nil {
			ratios := make([]float64, len(r.base))
			for i := range ratios {
				ratios[i] = r.product[i] / r.base[i]
			}
			figure, base = median(ratios), fmt.Sprintf(r.unit, median(r.base))
			ratio = fmt.Sprintf("%.2f (%.2f-%.2f)", figure, slices.Min(ratios), slices.Max(ratios))
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.name, base, fmt.Sprintf(r.unit, median(r.product)),
			ratio, r.goal.bound(r.goal.must), r.goal.bound(r.goal.aim), r.goal.verdict(figure))
	}
	_ = table.Flush()
}
