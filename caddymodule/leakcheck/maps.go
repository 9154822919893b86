package leakcheck

import (
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
)

// maxInputs limits the number of branches into which one map handler splits a walk.
const maxInputs = 64

var (
	placeholder = regexp.MustCompile(`\{[^{}]+\}`)
	// wholeURL matches the placeholders whose every possible value can be covered by probes: the whole URI or
	// path, and the constants of the environment.
	wholeURL = regexp.MustCompile(`\{(http\.request\.(orig_)?uri(\.path)?|(env|file|system)\.[^{}]+)\}`)
	// partOfURL matches the other placeholders whose value follows from a probe's path.
	partOfURL = regexp.MustCompile(`\{http\.(request\.(orig_)?uri\.path\.|regexp\.)[^{}]+\}`)
	ofHost    = regexp.MustCompile(`\{http\.request\.host(\.labels\.\d+)?\}`)
)

// A mapper is a map handler.
type mapper struct {
	source string
	// names are the placeholders that it defines, with their braces.
	names    []string
	rows     []mapRow
	defaults []string
	// outputs is all the output text in which the handler may expand placeholders.
	outputs string
}

type mapRow struct {
	maphandler.Mapping
	pattern *regexp.Regexp // nil for a literal input
}

// A mapping is a mapper that a request has passed. Like Caddy, the walk
// evaluates it only when one of its placeholders is read.
type mapping struct {
	*mapper
	chosen bool
	// input, if not nil, is the value that the sender is assumed to have given the map's source.
	input *string
	// senderValue is the value that the sender is assumed to have put in each header, or the like, that an
	// output reads.
	senderValue string
}

// mapper returns the model of a map handler, or nil for an invalid one, which Caddy will report.
func (rd *reader) mapper(h *maphandler.Handler) step {
	if h.Validate() != nil {
		return nil
	}
	m := &mapper{source: h.Source, defaults: h.Defaults, outputs: strings.Join(h.Defaults, " ")}
	for _, name := range h.Destinations {
		// A provisioned map has lost the braces.
		m.names = append(m.names, "{"+strings.Trim(name, "{}")+"}")
	}
	for _, from := range h.Mappings {
		row := mapRow{Mapping: from}
		if from.InputRegexp != "" {
			var err error
			if row.pattern, err = regexp.Compile(from.InputRegexp); err != nil {
				return nil
			}
		} else if output := row.output(); strings.Contains(output, "{") {
			m.outputs += output
		}
		m.rows = append(m.rows, row)
	}
	rd.mapOutputs.add(m.names...)
	return m
}

func (row mapRow) output() (all string) {
	for _, output := range row.Outputs {
		all += caddy.ToString(output)
	}
	return all
}

func (rd *reader) withoutMapOutputs(text string) string {
	for _, name := range rd.mapOutputs.list {
		text = strings.ReplaceAll(text, name, "")
	}
	return text
}

func (m *mapper) run(_ *walk, r request, next func(request)) {
	r.maps = appendCopy(r.maps, mapping{mapper: m})
	next(r)
}

// mapOutput provides the replacer with the placeholders that the current request's maps define. It mirrors
// the ServeHTTP of Caddy's map handler.
func (w *walk) mapOutput(key string) (any, bool) {
	i := slices.IndexFunc(w.maps, func(m mapping) bool { return slices.Contains(m.names, "{"+key+"}") })
	if i < 0 || w.mapDepth > len(w.maps) { // any deeper, and a map is reading its own output
		return nil, false
	}
	w.mapDepth++
	defer func() { w.mapDepth-- }()
	m := w.maps[i]
	column, input := slices.Index(m.names, "{"+key+"}"), w.replacer.ReplaceAll(m.source, "")
	if m.input != nil {
		input = *m.input
	}
	expand := func(output string) string {
		return placeholder.ReplaceAllStringFunc(output, func(name string) string {
			if m.senderValue != "" && w.senderChooses(name) {
				return m.senderValue
			}
			return w.replacer.ReplaceAll(name, "")
		})
	}
	for _, row := range m.rows {
		switch output := row.Outputs[column]; {
		case output == nil:
		case row.pattern == nil && row.Input == input:
			return expand(caddy.ToString(output)), true
		case row.pattern != nil && row.pattern.MatchString(input):
			return string(row.pattern.ExpandString(nil, caddy.ToString(output), input, row.pattern.FindStringSubmatchIndex(input))), true
		}
	}
	if column < len(m.defaults) {
		return expand(m.defaults[column]), true
	}
	return nil, true
}

// senderChooses reports whether text has a placeholder whose value follows neither from the probe's URL
// nor from a map, such as a header.
func (w *walk) senderChooses(text string) bool {
	return slices.ContainsFunc(placeholder.FindAllString(text, -1), func(name string) bool {
		return !wholeURL.MatchString(name) && !partOfURL.MatchString(name) && (w.site.manyHosts || !ofHost.MatchString(name)) &&
			!slices.ContainsFunc(w.maps, func(m mapping) bool { return slices.Contains(m.names, name) })
	})
}

// chooseInputs calls next once for each combination of inputs that a sender could give to the maps whose
// placeholders are in text.
func (w *walk) chooseInputs(r request, text string, next func(request)) {
	i := slices.IndexFunc(r.maps, func(m mapping) bool {
		return !m.chosen && slices.ContainsFunc(m.names, func(name string) bool { return strings.Contains(text, name) })
	})
	if i < 0 {
		next(r)
		return
	}
	m := r.maps[i].mapper
	for _, choice := range w.choices(r, m) {
		if w.visits++; w.visits > maxVisits {
			w.incomplete = true
			return
		}
		r.maps = slices.Clone(r.maps)
		r.maps[i] = choice
		w.chooseInputs(r, text+m.source+m.outputs, next)
	}
}

func (w *walk) choices(r request, m *mapper) (all []mapping) {
	w.load(r)
	inputs, senderValues := []*string{nil}, []string{""}
	// Inputs that are whole paths get probes of their own. Other inputs have to be tried here: always for an
	// unverified request, and for a verified webhook only if its URL does not determine the input.
	if w.senderChooses(m.source) || r.verifiedBy == nil && !m.isProbed() {
		w.senderControlsMap = true
		for _, input := range w.inputsToTry(m) {
			inputs = append(inputs, &input)
		}
	}
	if w.senderChooses(m.outputs) {
		w.senderControlsMap = true
		senderValues = append(senderValues, suffixVariants(w.probe.targetPath)...)
	}
	for _, input := range inputs {
		for _, senderValue := range senderValues {
			all = append(all, mapping{m, true, input, senderValue})
		}
	}
	return all
}

// inputsToTry returns at most maxInputs inputs for a map. Those whose output resembles the probe's
// targetPath come first.
func (w *walk) inputsToTry(m *mapper) []string {
	var likely, all orderedSet
	for _, row := range m.rows {
		output, targetPath := strings.Trim(row.output(), "/"), w.probe.targetPath
		if targetPath != "" && (strings.ContainsAny(output, "${") || strings.Contains(targetPath, output) || strings.Contains("/"+output, targetPath)) {
			likely.add(row.inputsFor(targetPath)...)
		}
		all.add(row.inputsFor("")...)
	}
	if ofHost.ReplaceAllString(m.source, "") == "" {
		likely.list = slices.DeleteFunc(likely.list, func(input string) bool { return strings.Contains(input, "/") })
		all.list = slices.DeleteFunc(all.list, func(input string) bool { return strings.Contains(input, "/") })
	}
	likely.add(all.list...)
	w.incomplete = w.incomplete || len(likely.list) > maxInputs
	return likely.list[:min(len(likely.list), maxInputs)]
}

// inputsFor returns inputs that row matches. Those whose output is a suffix of target come first.
func (row mapRow) inputsFor(target string) (inputs []string) {
	if row.pattern == nil {
		return []string{row.Input}
	}
	for _, output := range row.Outputs {
		for _, want := range suffixVariants(target) {
			inputs = append(inputs, samplesGiving(row.InputRegexp, caddy.ToString(output), want)...)
		}
	}
	inputs = append(inputs, samplesOf(row.InputRegexp, nil)...)
	return slices.DeleteFunc(inputs, func(input string) bool { return !row.pattern.MatchString(input) })
}

// suffixVariants returns the suffixes of a path, each with and without its first slash.
func suffixVariants(path string) (all []string) {
	for _, suffix := range suffixes(path) {
		all = append(all, suffix, suffix[1:])
	}
	return all
}

// isProbed reports whether the probes cover all of m's inputs. They do if m reads only the host and the
// whole path.
func (m *mapper) isProbed() bool {
	return !strings.Contains(ofHost.ReplaceAllString(wholeURL.ReplaceAllString(m.source, ""), ""), "{") &&
		!slices.ContainsFunc(m.rows, func(row mapRow) bool {
			return strings.Contains(row.Input, "?") || strings.Contains(row.InputRegexp, `\?`)
		})
}

// pathsFor returns paths that m's rows match. If target is not empty, it returns only those for rows with
// a regular expression, including the paths that m turns into target.
func (m *mapper) pathsFor(target string) (paths []string) {
	for _, row := range m.rows {
		if !strings.Contains(m.source, "uri") || row.pattern == nil && target != "" {
			continue
		}
		for _, input := range row.inputsFor(target) {
			// The source may have the host before the path.
			paths = append(paths, input[max(strings.Index(input, "/"), 0):])
		}
	}
	return paths
}

// enterIfMapsAllow is enter for a route that is only assumed to match. A verified webhook's path is known
// exactly, so for one of those, matchers that read maps are evaluated and may rule the route out.
func (rt route) enterIfMapsAllow(w *walk, r request, next func(request)) {
	var reads string
	rt.when.each(func(c condition) {
		if c.forMaps != nil {
			reads += c.unknown
		}
	})
	if r.verifiedBy == nil || reads == "" {
		rt.enter(w, r, next)
		return
	}
	w.chooseInputs(r, reads, func(r request) {
		if rt.when.decide(w.load(r), byMaps) != (matchResult{}) {
			rt.enter(w, r, next)
		}
	})
}
