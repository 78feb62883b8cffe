package mad

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that a mistyped or shortened word most likely
// means, or "" if none is close.
func Nearest(word string, candidates []string) string {
	if len(word) > 4*maxName {
		return ""
	}
	word = string(appendFolded(nil, word))
	best, least := "", 0
	for _, candidate := range candidates {
		cost, near := difference(word, string(appendFolded(nil, candidate)))
		if near && (best == "" || cost < least) {
			best, least = candidate, cost
		}
	}
	return best
}

// difference ranks small slips first, then beginnings, then other parts, then larger slips.
func difference(word, candidate string) (cost int, near bool) {
	const beginning, part, largeSlip, shortestPart = 1 << 10, 2 << 10, 3 << 10, 3
	if word == "" || len(candidate) > 4*maxName {
		return 0, false
	}
	edits := levenshtein.ComputeDistance(word, candidate)
	if edits == 2 && swapsNeighbours(word, candidate) {
		edits = 1
	}
	switch {
	case edits <= 1+len(word)/8 && edits < len(word):
		return edits, true
	case len(word) > 1 && strings.HasPrefix(candidate, word):
		return beginning + edits, true
	case len(word) >= shortestPart && strings.Contains(candidate, word),
		len(candidate) >= max(shortestPart, len(word)/2) && strings.Contains(word, candidate):
		return part + edits, true
	}
	return largeSlip + edits, edits <= max(len(word), len(candidate))/3
}

func swapsNeighbours(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
