package leakcheck

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode"
)

// maxSamples bounds the texts made for one regular expression.
const maxSamples = 32

// samplesOf returns short texts that a regular expression matches. There is at least one, and the shortest
// comes first. A capture group whose name or number is in groups is given that text.
func samplesOf(pattern string, groups map[string]string) []string {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return []string{""}
	}
	var all orderedSet
	for _, text := range samples(re.Simplify(), groups) {
		// The longer ones match unless the expression is anchored.
		all.add(text, text+"x", "/x"+text)
	}
	return all.list
}

// startOf returns a literal prefix of every text that a regular expression matches. It may be empty.
func startOf(pattern string) string {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil || re.Op != syntax.OpConcat || re.Sub[0].Op != syntax.OpBeginText || re.Sub[1].Op != syntax.OpLiteral {
		return ""
	}
	return string(re.Sub[1].Rune)
}

func samples(re *syntax.Regexp, groups map[string]string) (texts []string) {
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			return []string{strings.ToLower(string(re.Rune))}
		}
		return []string{string(re.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{"x"}
	case syntax.OpCharClass:
		// The ranges are sorted. Go backwards, since the last printable range is the most likely to have letters.
		for i := len(re.Rune) - 2; i >= 0; i -= 2 {
			for _, char := range []rune{min(re.Rune[i+1], 'x'), re.Rune[i]} {
				if char >= re.Rune[i] && unicode.IsPrint(char) && len(texts) < 2 {
					texts = append(texts, string(char))
				}
			}
		}
	case syntax.OpCapture:
		for _, name := range []string{re.Name, strconv.Itoa(re.Cap)} {
			if text, ok := groups[name]; ok {
				return []string{text}
			}
		}
		return samples(re.Sub[0], groups)
	case syntax.OpStar, syntax.OpQuest:
		texts = append([]string{""}, samples(re.Sub[0], groups)...)
	case syntax.OpPlus, syntax.OpAlternate:
		for _, sub := range re.Sub {
			texts = append(texts, samples(sub, groups)...)
		}
	case syntax.OpConcat:
		// Each part varies in turn, while the others keep their first sample.
		texts = []string{""}
		for _, sub := range re.Sub {
			start, parts := texts[0], samples(sub, groups)
			for i := range texts {
				texts[i] += parts[0]
			}
			for _, part := range parts[1:] {
				texts = append(texts, start+part)
			}
		}
	}
	if len(texts) == 0 {
		return []string{""}
	}
	return texts[:min(len(texts), maxSamples)]
}

var groupReference = regexp.MustCompile(`\$\{?(\w+)\}?`)

// samplesGiving returns texts that pattern matches so that template, with its
// $1 and the like filled in, becomes want.
func samplesGiving(pattern, template, want string) []string {
	references := groupReference.FindAllStringSubmatch(template, -1)
	literals := groupReference.Split(template, -1)
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	inverse, err := regexp.Compile("^" + strings.Join(literals, "(.*)") + "$")
	if err != nil || len(references) == 0 || !inverse.MatchString(want) {
		return nil
	}
	groups := map[string]string{}
	for i, text := range inverse.FindStringSubmatch(want)[1:] {
		groups[references[i][1]] = text
	}
	return samplesOf(pattern, groups)
}
