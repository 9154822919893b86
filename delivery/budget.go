package delivery

// Attempts share two budgets: slots (one for each attempt) and bytes of payload. An
// attempt is never interrupted, so room for a healthy target has to be left
// free in advance. This file has the rules that do so.

const (
	// maxBytesInFlight is the budget for large payloads.
	maxBytesInFlight = 128 << 20
	// maxSmallPayload is the size up to which an attempt needs only a slot.
	maxSmallPayload = 16 << 10
	// maxSmallOfFew replaces maxSmallPayload where the config names every target: see fairness.fewTargets.
	maxSmallOfFew = 256 << 10
)

// A class groups the queues whose attempts take about equally long, and so hold their slots equally long.
type class int

const (
	quick    class = iota // answers in under moderateAnswer
	moderate              // answers in under slowAnswer
	slow                  // takes longer, or its last attempt timed out
	untried               // has not ended an attempt yet, or none since a sibling began to hang
	failing
	classes
)

// A share is a class's part of a budget, in sixteenths: what other classes
// leave free for it, and the most that it may fill.
type share struct{ reserved, most int }

var (
	slotShares = [classes]share{quick: {4, 16}, moderate: {1, 16}, slow: {1, 8}, untried: {1, 16}, failing: {1, 4}}
	byteShares = [classes]share{quick: {2, 16}, moderate: {4, 16}, slow: {2, 8}, untried: {2, 16}, failing: {0, 2}}
	// One group may use a quarter of the node's slots. groupShares divides that quarter among the classes. It reserves
	// less than slotShares does, since most groups have targets in only one class.
	groupShares = [classes]share{quick: {2, 16}, moderate: {1, 16}, slow: {1, 8}, untried: {1, 16}, failing: {1, 4}}
)

// A cost is what one attempt or read takes of each budget.
type cost struct{ slots, bytes int }

func (f *fairness) attemptCost(payloadSize int) cost {
	if payloadSize <= maxSmallPayload || f.fewTargets && payloadSize <= maxSmallOfFew {
		return cost{slots: 1}
	}
	return cost{slots: 1, bytes: payloadSize}
}

// A load is what each class has in flight, on the node or for one group.
type load struct{ slots, bytes [classes]int }

func (l *load) add(c class, k cost) {
	l.slots[c] += k.slots
	l.bytes[c] += k.bytes
}

func (l *load) remove(c class, k cost) { l.add(c, cost{-k.slots, -k.bytes}) }

func (l *load) hasBytes() bool { return l.bytes != [classes]int{} }

// A room is how much of a budget one class may fill just now, and how much of that is free.
type room struct{ size, free int }

// roomOf returns how much of a budget a class may fill: what the other classes neither use nor have reserved, but
// at least the class's own reserved share and at most its largest.
func roomOf(c class, budget int, shares *[classes]share, used *[classes]int) room {
	left := budget
	for other := range classes {
		if other != c {
			left -= max(used[other], budget*shares[other].reserved/16)
		}
	}
	most := max(budget*shares[c].most/16, 1)
	size := max(min(left, most), budget*shares[c].reserved/16)
	return room{size: size, free: size - used[c]}
}

// admitsGroup reports whether a group that already holds this much of a class's room may take more. The last
// eighth of the room (half, for untried targets) is kept for groups that hold none. Of the rest, a group may hold
// twice what is still free. So busy groups settle at equal amounts, and leave room for one that needs less.
func (r room) admitsGroup(c class, held int) bool {
	spare := r.size / 8
	if c == untried { // any of these may hang, and only an attempt can tell
		spare = r.size / 2
	}
	return r.free > 0 && (held == 0 || held < 2*(r.free-spare))
}

// admitsTarget reports whether a target may take more of its group's
// room. The last part of that is for targets with nothing in flight.
func (r room) admitsTarget(inFlight int) bool {
	return r.free > 0 && (inFlight == 0 || r.free > r.size/8)
}
