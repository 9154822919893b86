package database

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ServerMillis is the SQL for PostgreSQL's own time, on which leases run.
const ServerMillis = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`

const (
	// statementTimeout bounds a read, or a whole transaction.
	statementTimeout = 8 * time.Second
	// transactionSettings has three parts:
	//   - A node that freezes inside a transaction loses it, and its locks, in 3 s.
	//   - The commit waits for the disk even where the server's default does not, since a 2xx rests on it.
	//   - Statements follow their indexes, as they do on SQLite. PostgreSQL keeps a statement's plan, and
	//     one made while a table was small would go on reading all of that table until the next ANALYZE.
	transactionSettings = `SELECT set_config('idle_in_transaction_session_timeout', '3s', true),
		CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END,
		set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`
)

type postgresEngine struct {
	pool, writerPool *pgxpool.Pool
	numbered         sync.Map
	life             context.Context
}

// number rewrites a query's ? parameters as $1, $2 and so on.
func (e *postgresEngine) number(query string) string {
	if known, ok := e.numbered.Load(query); ok {
		return known.(string)
	}
	var text strings.Builder
	for i, part := range strings.Split(query, "?") {
		if i > 0 {
			text.WriteString("$" + strconv.Itoa(i))
		}
		text.WriteString(part)
	}
	e.numbered.Store(query, text.String())
	return text.String()
}

func (e *postgresEngine) read(ctx context.Context, query string, args []any, each func(Row) error) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	rows, err := e.pool.Query(ctx, e.number(query), args...)
	if err != nil {
		return classifyPostgres(err)
	}
	return eachRow(rows, each)
}

func eachRow(rows pgx.Rows, each func(Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return classifyPostgres(rows.Err())
}

func (e *postgresEngine) begin(ctx context.Context) (session, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	conn, err := e.writerPool.Acquire(ctx)
	if err != nil {
		cancel()
		return nil, classifyPostgres(err)
	}
	return &postgresSession{engine: e, ctx: ctx, cancel: cancel, conn: conn,
		waiting: []statement{{query: `BEGIN ISOLATION LEVEL READ COMMITTED`}, {query: transactionSettings}}}, nil
}

// PostgreSQL looks after its own files.
func (*postgresEngine) prepare(int64)         {}
func (*postgresEngine) tidy()                 {}
func (*postgresEngine) upkeep() time.Duration { return 0 }

// close waits at most 200 ms, because pgx takes up to 15 s to close each connection to a server that does not
// answer.
func (e *postgresEngine) close() error {
	closing, done := context.WithTimeout(context.Background(), 200*time.Millisecond)
	go func() {
		defer done()
		e.writerPool.Close()
		e.pool.Close()
	}()
	<-closing.Done()
	return nil
}

// A postgresSession holds statements back until a result is needed, and sends
// them together: a group costs a few round trips, however many callers it has.
type postgresSession struct {
	engine  *postgresEngine
	ctx     context.Context
	cancel  context.CancelFunc
	conn    *pgxpool.Conn
	waiting []statement
}

func (s *postgresSession) exec(st statement) *failure {
	s.waiting = append(s.waiting, st)
	return nil
}

func (s *postgresSession) flush() *failure { return s.send(nil) }

func (s *postgresSession) results() *failure {
	if slices.ContainsFunc(s.waiting, func(st statement) bool { return st.then != nil }) {
		return s.send(nil)
	}
	return nil
}

func (s *postgresSession) query(st statement, each func(Row) error) *failure {
	s.waiting = append(s.waiting, st)
	return s.send(each)
}

func (s *postgresSession) commit() *failure {
	// After a failure the server skips the rest of a pipeline, this included.
	s.waiting = append(s.waiting, statement{query: `COMMIT`})
	return s.send(nil)
}

// send runs the waiting statements, and gives the rows of the last to each.
func (s *postgresSession) send(each func(Row) error) *failure {
	statements := s.waiting
	if s.waiting = nil; len(statements) == 0 {
		return nil
	}
	var batch pgx.Batch
	for _, st := range statements {
		batch.Queue(s.engine.number(st.query), st.args...)
	}
	results := s.conn.SendBatch(s.ctx, &batch)
	defer func() { _ = results.Close() }()

	for i, st := range statements {
		if each != nil && i == len(statements)-1 {
			rows, err := results.Query()
			if err != nil {
				return blame(st.job, classifyPostgres(err))
			}
			return blame(st.job, eachRow(rows, each))
		}
		tag, err := results.Exec()
		if err != nil {
			return blame(st.job, classifyPostgres(err))
		}
		if st.then != nil {
			st.then(tag.RowsAffected())
		}
	}
	return nil
}

func (s *postgresSession) end() {
	if s.conn.Conn().PgConn().TxStatus() != 'I' {
		// If this fails too, the pool drops the connection.
		_, _ = s.conn.Exec(s.ctx, `ROLLBACK`)
	}
	s.conn.Release()
	s.cancel()
}

func classifyPostgres(err error) error {
	if err == nil {
		return nil
	}
	kind := ErrUnavailable
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch class := e.Code[:min(2, len(e.Code))]; {
		case e.Code == "23505":
			kind = ErrConflict
		case class == "40":
			kind = errDeadlock
		case class == "22", class == "23", class == "42", class == "54":
			kind = errRejected
		}
	}
	return fmt.Errorf("%w: %w", kind, err)
}
