package database

import (
	"errors"
	"maps"
	"time"
)

// A session is an engine's open write transaction.
type session interface {
	exec(statement) *failure // may leave the statement for a later call to run
	flush() *failure
	query(statement, func(Row) error) *failure
	// results runs the statements that have a then function, if any still waits.
	results() *failure
	commit() *failure
	// end rolls back whatever was not committed.
	end()
}

type statement struct {
	job   *job
	query string
	args  []any
	then  func(changed int64)
}

// A failure is an error, and the job to blame for it: nil if the database
// itself is at fault.
type failure struct {
	job    *job
	err    error
	undone bool // the statement was rolled back, and the transaction lives on
}

// blame turns an error that an engine has classified into a failure of job j, or of no job if the database is
// unavailable.
func blame(j *job, err error) *failure {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnavailable):
		return &failure{err: err}
	}
	return &failure{job: j, err: err}
}

// A group is one try at committing several jobs together.
type group struct {
	db      *DB
	session session
	failure *failure
	jobs    int
	// apart keeps each job's Bulk rows in statements of their own, so that a failure has one job to blame.
	// On SQLite it also gives each row of AddThen a statement to itself.
	apart bool
	bulks []*bulkRows // not yet sent
	memo  map[string]any
	sums  map[counterRow][]int64
	undo  []func()
}

func (g *group) note(f *failure) {
	if g.failure == nil {
		g.failure = f
	}
}

func (g *group) err() error {
	if g.failure == nil {
		return nil
	}
	return g.failure.err
}

// commit stores the jobs in one transaction. When one of them spoils it, that
// job keeps its error, and the transaction is made again without it. That second
// try uses savepoints, so further failures do not start it over.
func commit(db *DB, jobs []*job) error {
	const deadlockTries = 3
	for _, j := range jobs {
		j.err = j.ctx.Err()
		j.rejected = j.err != nil
	}
	run := (*group).runAll
	for deadlocks := 0; ; {
		g := &group{db: db, jobs: len(jobs)}
		f := g.try(jobs, run)
		if f == nil {
			return nil
		}
		g.undoFrom(0)
		switch {
		case f.job == severalJobs:
			run = (*group).runWithSavepoints
		case f.job != nil:
			f.reject()
			run = (*group).runWithSavepoints
		case errors.Is(f.err, errDeadlock) && deadlocks < deadlockTries:
			deadlocks++
		default:
			return f.err
		}
	}
}

// reject gives the job to blame its error, and leaves it out of later tries.
func (f *failure) reject() { f.job.err, f.job.rejected = f.err, true }

// undoFrom calls and drops the AfterUndo functions from the nth on.
func (g *group) undoFrom(n int) {
	for _, undo := range g.undo[n:] {
		undo()
	}
	g.undo = g.undo[:n]
}

func (g *group) try(jobs []*job, run func(*group, []*job)) *failure {
	var err error
	if g.session, err = g.db.engine.begin(g.db.ctx); err != nil {
		return &failure{err: err}
	}
	defer g.session.end()

	run(g, jobs)
	if g.sendBulks(); g.failure != nil {
		return g.failure
	}
	g.note(g.session.results())
	g.writeBatches(jobs)
	g.writeCounters()
	if g.failure != nil {
		return g.failure
	}
	if commitDelay > 0 {
		time.Sleep(commitDelay)
	}
	return g.session.commit()
}

// runAll runs the jobs that are not rejected, up to the first failure.
func (g *group) runAll(jobs []*job) {
	for _, j := range jobs {
		if !j.rejected && g.failure == nil {
			g.run(j)
		}
	}
}

// runWithSavepoints runs the jobs in batches, and rolls back only the batch in
// which a job fails. A batch has one job after a failure, and doubles after a
// success. So a rare failure adds few round trips, and however many jobs fail,
// the work that is done again is at most twice the work that is kept.
func (g *group) runWithSavepoints(jobs []*job) {
	g.apart = true
	g.send(`SAVEPOINT batch`)
	for size := 1; len(jobs) > 0 && g.failure == nil; {
		batch := jobs[:min(size, len(jobs))]
		memo, undos, sums := maps.Clone(g.memo), len(g.undo), g.sums
		g.sums = nil
		g.runAll(batch)
		if g.send(`RELEASE SAVEPOINT batch`, `SAVEPOINT batch`); g.failure == nil {
			g.sums = addSums(sums, g.sums)
			jobs, size = jobs[len(batch):], 2*size
			continue
		}
		if g.failure.job == nil {
			return
		}
		g.failure.reject()
		// A statement that still waited, and then failed, would keep the rollback from running.
		if f := g.session.flush(); f != nil && f.job == nil {
			g.failure = f
			return
		}
		g.failure, g.bulks, g.memo, g.sums, size = nil, nil, memo, sums, 1
		g.undoFrom(undos)
		g.send(`ROLLBACK TO SAVEPOINT batch`)
		if jobs[0].rejected {
			jobs = jobs[1:]
		}
	}
}

// send runs statements that belong to no job, and all that waited before them.
func (g *group) send(queries ...string) {
	for _, query := range queries {
		if g.failure == nil {
			g.note(g.session.exec(statement{query: query}))
		}
	}
	if g.failure == nil {
		g.note(g.session.flush())
	}
}

func (g *group) run(j *job) {
	j.writes, j.after, j.batched = 0, nil, nil
	if j.err = j.call(&Tx{g, j}); g.apart && j.err == nil {
		g.sendBulks()
	}
	switch {
	case g.failure != nil:
		// A repeated request meets its conflict in its first write. If that was
		// undone alone, the job has left no trace, and the others can go on.
		if g.failure.undone && g.failure.job == j && j.writes == 1 {
			j.err, g.failure = g.failure.err, nil
		}
	case j.err != nil && j.writes > 0:
		g.failure = &failure{job: j, err: j.err}
	}
}
