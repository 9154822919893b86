package delivery

import "time"

const (
	// workerLinger is how long an idle worker waits for another task. Workers are reused because growing a new
	// goroutine's stack costs a good part of an attempt's processor time.
	workerLinger = time.Second
	// targetTrust is how long a copy of a Target is used, in a cluster, without reading it again.
	targetTrust = time.Second
)

// assign gives a task to an idle worker, or to a new one.
func (e *Engine) assign(k *task) {
	e.working.Add(1)
	select {
	case e.idleWorkers <- k:
	default:
		go e.work(k)
	}
}

func (e *Engine) work(k *task) {
	idle := time.NewTimer(workerLinger)
	for {
		switch k.kind {
		case attemptTask:
			e.attempt(k)
		case readTask:
			e.read(k)
		case yieldTask:
			e.yield(k)
		}
		e.working.Done()
		idle.Reset(workerLinger)
		select {
		case k = <-e.idleWorkers:
		case <-idle.C:
			return
		}
	}
}

// attempt sends the task's job, and hands the outcome to the recorder.
func (e *Engine) attempt(k *task) {
	waited := k.job.Content == nil
	err := e.loadContent(k)
	if err == nil {
		err = e.loadTarget(k)
	}
	if err != nil || k.loaded == nil || !k.session.valid() || waited && !e.stillWanted(k) {
		e.putBack(k, err)
		return
	}

	ctx := e.loops.Ctx
	if k.session != nil {
		ctx = k.session.ctx
	}
	report := k.loaded.Attempt(ctx, k.job)
	// The target may be one of this process's own listeners, which an exit closes. That is no failure of the target.
	ourFault := e.loops.Ctx.Err() != nil || e.Exiting()
	if v := report.Verdict(); !v.Answered && ourFault || !v.Succeeded && !k.session.valid() {
		e.putBack(k, nil)
		return
	}
	e.change(func(now time.Time) {
		o := e.scheduler.attempted(k, report, now)
		if k.session != nil {
			o.Owner = k.session.owner
		}
		e.recorder.add(o)
	})
}

func (e *Engine) stillWanted(k *task) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.running && k.stillWanted()
}

func (e *Engine) putBack(k *task, err error) {
	e.readFailures.Note(err)
	e.change(func(now time.Time) {
		e.scheduler.putBack(k, err != nil || e.Exiting(), now)
		e.checkSession(now)
	})
}

// read fills the task's queue from the backlog.
func (e *Engine) read(k *task) {
	var r readResult
	err := e.loadTarget(k)
	if err == nil && k.loaded != nil && e.Cluster != nil && k.session == nil {
		err = e.acquire(k.query.Target, &r)
	}
	if err == nil && k.loaded != nil && !r.taken {
		err = e.useBacklog(k, func() (err error) {
			k.query.Ordered = k.loaded.Policy().Ordered
			r.jobs, r.next, err = e.Backlog.Due(e.loops.Ctx, k.query)
			return err
		})
	}
	e.readFailures.Note(err)
	r.failed = err != nil
	e.change(func(now time.Time) { e.scheduler.readEnded(k, r, e.session, now) })
}

// loadTarget reads the task's Target, unless the task has a copy that can be trusted. On a single node the Engine
// is told of every change, so a copy stays valid. In a cluster it is trusted only for targetTrust.
func (e *Engine) loadTarget(k *task) error {
	if k.loaded != nil && (e.Cluster == nil || time.Since(k.loadedAt) < targetTrust) {
		return nil
	}
	return e.useBacklog(k, func() (err error) {
		k.loadedAt = time.Now()
		k.loaded, err = e.Backlog.Target(e.loops.Ctx, k.queue.id)
		return err
	})
}

// loadContent leaves the job without Content if that has been erased.
func (e *Engine) loadContent(k *task) error {
	job := &k.job
	if job.Content != nil || job.Size == Erased {
		return nil
	}
	if cached, ok := e.cache.Get(int64(job.ID)); ok {
		job.Content = cached
		return nil
	}
	return e.useBacklog(k, func() (err error) {
		if job.Content, err = e.Backlog.Content(e.loops.Ctx, job.ID); job.Content != nil {
			e.remember(job.ID, job.Content)
		}
		return err
	})
}

// remember offers a payload to the cache, for other targets and for retries.
func (e *Engine) remember(job ID, c Content) {
	e.cache.Set(int64(job), c, int64(jobOverhead+c.MemorySize()))
}

// useBacklog runs f as one of the Engine's few reads at a time.
func (e *Engine) useBacklog(k *task, f func() error) error {
	reads := e.otherReads
	if k.class == quick || k.class == moderate {
		reads = e.healthyReads
	}
	reads <- struct{}{}
	defer func() { <-reads }()
	if err := e.loops.Ctx.Err(); err != nil {
		return err
	}
	return f()
}
