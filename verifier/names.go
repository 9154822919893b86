package verifier

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Schemes returns the sorted names of the presets. It leaves out "hmac" and "token", which need a
// description in Config.HMAC or Config.Token.
func Schemes() (names []string) {
	for _, p := range presets {
		names = append(names, p.name)
	}
	return names
}

// schemeOfSender names the scheme to suggest for some senders that have no preset under their own name.
var schemeOfSender = map[string]string{
	"clerk": Standard, "openai": Standard, "polar": Standard, "replicate": Standard, "resend": Standard, "supabase": Standard, "svix": Standard,
	"facebook": "meta", "instagram": "meta", "messenger": "meta", "whatsapp": "meta", "forgejo": "gitea",
}

func findPreset(name string) (*preset, error) {
	name = cmp.Or(name, Standard)
	if i, found := slices.BinarySearchFunc(presets, name, func(p *preset, name string) int { return strings.Compare(p.name, name) }); found {
		return presets[i], nil
	}
	lower := strings.ToLower(name)
	if lower == "plaid" {
		return nil, errors.New("there is no scheme plaid: Plaid signs for all its customers with one key and names no receiver, " +
			"so only the app can tell that a webhook is its own")
	}
	if other := schemeOfSender[lower]; other != "" {
		return nil, fmt.Errorf("scheme %q is unknown; that sender uses scheme %s", name, other)
	}
	if near := nearestSchemes(lower); len(near) > 0 {
		return nil, fmt.Errorf("scheme %q is unknown; did you mean %s?", name, strings.Join(near, " or "))
	}
	return nil, fmt.Errorf("scheme %q is unknown; describe it with scheme hmac or scheme token, or use one of %s", name, strings.Join(Schemes(), ", "))
}

// nearestSchemes returns the scheme names that are the fewest edits away from name, if any is within two.
// If one name contains the other, as aws-sns contains sns, that counts as one edit.
func nearestSchemes(name string) (nearest []string) {
	const shortest, longest = 3, 64
	if len(name) > longest {
		return nil
	}
	best := min(2, len(name)/2)
	for _, known := range append(Schemes(), hmacScheme, tokenScheme) {
		distance := editDistance(name, known)
		if len(name) >= shortest && (strings.Contains(name, known) || strings.Contains(known, name)) {
			distance = min(distance, 1)
		}
		if distance < best {
			best, nearest = distance, nil
		}
		if distance == best {
			nearest = append(nearest, known)
		}
	}
	return nearest
}

// editDistance is the Levenshtein distance, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
