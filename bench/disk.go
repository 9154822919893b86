package main

import (
	"os"
	"path/filepath"
)

// disk measures by how much the SQLite file grows for each event that is delivered at its first attempt.
func (b *bench) disk() {
	b.reportGrowth("bytes on disk for a proxied webhook", b.product(b.binary, embedded), webhook)
	b.reportGrowth("bytes on disk for a queued webhook", b.queueing(embedded, "http://"+b.sink.addr), webhook)
	b.reportGrowth("bytes on disk for a message to one endpoint", b.product(b.binary, embedded), b.publish)
}

func (b *bench) reportGrowth(name string, n node, send sender) {
	// A node that stops copies its write-ahead log into the file.
	sizeAfterStop := func() int64 {
		n.Stop()
		info, err := os.Stat(filepath.Join(n.Dir, "webhooks.db"))
		b.must(err)
		return info.Size()
	}
	l, empty := b.fullSpeed(send), sizeAfterStop()
	// Most of the entries of the deferred indexes must have been written.
	l.events = b.scaled(100_000)
	n.Restart()
	b.drive(n, l)
	b.rows = append(b.rows, row{name, "%.0f", nil, []float64{float64(sizeAfterStop()-empty) / float64(l.events)}, goal{}})
}
