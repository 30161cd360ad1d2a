package workers

import "sync"

// Job is work for a [Pool].
type Job interface {
	// Run does the work. It may return another job, which the same goroutine then
	// runs: that costs less than waking another.
	Run() (next Job)
}

// Pool runs each job at once, on a goroutine of its own. It keeps some of those
// between jobs, since starting one costs more than most jobs do.
type Pool struct {
	group   *Group
	maxIdle int

	mu     sync.Mutex
	idle   []chan Job // of the goroutines that wait for a job
	closed bool
}

// NewPool returns a Pool that has no goroutine yet.
func NewPool(group *Group, maxIdle int) *Pool { return &Pool{group: group, maxIdle: maxIdle} }

// Start runs a job, and does not wait for it.
func (p *Pool) Start(job Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		p.group.Go(func() { p.work(job) })
		return
	}
	last := len(p.idle) - 1
	p.idle[last] <- job
	p.idle = p.idle[:last]
}

func (p *Pool) work(job Job) {
	inbox := make(chan Job, 1)
	for job != nil {
		job = job.Run()
		if job == nil {
			job = p.await(inbox)
		}
	}
}

// await returns the goroutine's next job, or nil if it is no longer needed.
func (p *Pool) await(inbox chan Job) Job {
	p.mu.Lock()
	if p.closed || len(p.idle) >= p.maxIdle {
		p.mu.Unlock()
		return nil
	}
	p.idle = append(p.idle, inbox)
	p.mu.Unlock()
	return <-inbox
}

// Close ends the idle goroutines now, and the others with their jobs.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, inbox := range p.idle {
		close(inbox)
	}
	p.idle = nil
}
