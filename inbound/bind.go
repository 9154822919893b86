package inbound

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// Bind decides which stored destination each of a config's declarations is, and
// so whose backlog it gets. It never moves a backlog by a guess:
//
//   - A declaration with a name is the destination of that name.
//   - One with an address is the destination that has that address.
//   - A new address inherits a backlog only if it is the source's one declaration
//     with an address, and the last config had only one too.
//
// It returns the destination of each declaration, and all destinations as the
// config leaves them. Those that are new get their ids from newID.
func Bind(stored []Destination, declared []Declaration, newID func() ID) (bound []ID, after []Destination) {
	bound = make([]ID, len(declared))
	binders := map[string]*binder{}
	of := func(source string) *binder {
		if binders[source] == nil {
			binders[source] = &binder{source: source, newID: newID, taken: map[*Destination]bool{},
				addresses: map[string]*Destination{}, queueOf: map[*Destination]queueKey{}}
		}
		return binders[source]
	}
	for _, d := range stored {
		of(d.Source).rows = append(of(d.Source).rows, &d)
	}
	rows := make([]*Destination, len(declared))
	for i, d := range declared {
		if b := of(d.Source); d.Name != "" {
			rows[i] = b.named(d.Name)
		} else {
			b.addresses[d.Address] = nil
		}
	}
	for i, d := range declared {
		if d.Name == "" {
			rows[i] = of(d.Source).addressed(d.Address)
		}
		bound[i] = rows[i].ID
	}
	shared := Shared(declared, bound)
	for i, d := range declared {
		b, row := of(d.Source), rows[i]
		if slices.Contains(b.declared, row) {
			continue
		}
		b.declared, b.queueOf[row] = append(b.declared, row), queueKey{block: d.Block}
		if row.EventTypes, row.Retention = d.EventTypes, d.Retention; shared[row.ID] {
			b.queueOf[row] = queueKey{shared: row.ID}
		}
	}
	for _, source := range slices.Sorted(maps.Keys(binders)) {
		after = append(after, binders[source].finish()...)
	}
	return bound, after
}

// A binder does the work of Bind for one source.
type binder struct {
	source string
	newID  func() ID
	rows   []*Destination
	// taken has the rows that the config declares.
	taken map[*Destination]bool
	// addresses has each address that is declared, and its row once that is chosen.
	addresses map[string]*Destination
	// declared has the taken rows in the order of the config, and queueOf where each stands.
	declared []*Destination
	queueOf  map[*Destination]queueKey
}

func (b *binder) find(is func(*Destination) bool) *Destination {
	if i := slices.IndexFunc(b.rows, is); i >= 0 {
		return b.rows[i]
	}
	return nil
}

// take marks a row as declared, or a new one if it is nil.
func (b *binder) take(row *Destination) *Destination {
	if row == nil {
		row = &Destination{ID: b.newID(), Source: b.source}
		b.rows = append(b.rows, row)
	}
	b.taken[row] = true
	return row
}

func (b *binder) named(name string) *Destination {
	row := b.take(b.find(func(d *Destination) bool { return d.Name == name }))
	row.Name, row.Address, row.Sole = name, "", false
	return row
}

func (b *binder) addressed(address string) *Destination {
	if row := b.addresses[address]; row != nil {
		return row
	}
	name, sole := address, len(b.addresses) == 1
	row := b.find(func(d *Destination) bool { return d.Address == address })
	if sole {
		name = DefaultName
		// If the address belongs to an older destination that has nothing left to send, it is treated as a new address,
		// and takes over the last config's only destination.
		if last := b.find(func(d *Destination) bool { return d.Sole }); last != nil && last != row && (row == nil || row.Unsent() == 0) {
			if row != nil {
				row.Address = ""
			}
			row = last
		}
	}
	if row == nil {
		row = b.find(func(d *Destination) bool { return d.Name == name && d.Address == "" && !b.taken[d] })
	}
	row = b.take(row)
	row.Name, row.Address, row.Sole = name, address, sole
	b.addresses[address] = row
	return row
}

// finish settles the rows that the config does not declare. One whose name has
// gone to another is named after its address.
func (b *binder) finish() (after []Destination) {
	b.joinQueues()
	for _, row := range b.rows {
		if !b.taken[row] {
			row.Sole = false
			inUse := func(name string) bool {
				return b.find(func(d *Destination) bool { return d != row && d.Name == name }) != nil
			}
			if inUse(row.Name) {
				row.Name = FreeName(cmp.Or(row.Address, row.Name), inUse)
			}
		}
		after = append(after, *row)
	}
	return after
}

// FreeName returns name, with a number after it if that is needed to make it unique.
func FreeName(name string, inUse func(string) bool) string {
	free := name
	for n := 2; inUse(free); n++ {
		free = name + ":" + strconv.Itoa(n)
	}
	return free
}
