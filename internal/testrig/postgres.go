package testrig

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a throwaway PostgreSQL server.
type Postgres struct {
	t        T
	bin, dir string
	port     int
	release  func()
	owner    *account // whom the server runs as, or nil for the current user
	settings []string
	proc     *process
	log      output
}

// shared is the server behind PostgresURL.
var shared struct {
	sync.Mutex
	server *Postgres
}

// PostgresURL returns the URL of a new, empty database, on a server that this
// process's tests share. The package needs a TestMain that calls Main.
func PostgresURL(t T) string {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		p := &Postgres{bin: postgresBin(t), settings: []string{"fsync=off", "max_connections=500"}}
		atExit(p.remove)
		must(t, p.create())
		shared.server = p
	}
	return shared.server.Database(t)
}

// StartPostgres starts a server for one test, with name=value settings.
func StartPostgres(t T, settings ...string) *Postgres {
	t.Helper()
	p := &Postgres{t: t, bin: postgresBin(t), settings: settings}
	t.Cleanup(p.remove)
	must(t, p.create())
	return p
}

// Database creates an empty database and returns its URL.
func (p *Postgres) Database(t T) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	must(t, err)
	defer func() { _ = conn.Close(ctx) }()
	name := "test_" + strings.ToLower(rand.Text())
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name)
	must(t, err)
	return p.url(name)
}

// Stop shuts the server down, dropping its clients.
func (p *Postgres) Stop() {
	p.t.Helper()
	must(p.t, p.proc.end(syscall.SIGINT))
}

// Crash ends the server without a checkpoint; Start then has to recover.
func (p *Postgres) Crash() {
	p.t.Helper()
	must(p.t, p.proc.end(syscall.SIGQUIT))
}

// Start brings a stopped server back, on the same port and data.
func (p *Postgres) Start() {
	p.t.Helper()
	must(p.t, p.start())
}

func (p *Postgres) url(database string) string {
	return "postgres://postgres@" + Addr(p.port) + "/" + database + "?sslmode=disable"
}

// postgresBin finds the server's programs. Debian keeps them off the PATH.
func postgresBin(t T) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(Need(t, "initdb"))
}

// create makes a new data folder, and starts the server on it.
func (p *Postgres) create() (err error) {
	if p.port, p.release, err = reservePort(); err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp("", "webhooks-postgres-"); err != nil {
		return err
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		if p.owner, err = lookUpAccount("nobody"); err != nil {
			return err
		}
	}
	if err := p.initData(); err != nil {
		return err
	}
	return p.start()
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	if p.owner != nil {
		runAs(cmd, p.owner)
	}
	return cmd
}

func (p *Postgres) start() (err error) {
	args := []string{"-D", p.dir, "-h", "127.0.0.1", "-p", strconv.Itoa(p.port), "-k", ""}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	cmd := p.command("postgres", args...)
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	from := len(p.log.String())
	if p.proc, err = spawn(cmd); err != nil {
		return err
	}
	if _, err := p.log.await(from, p.proc.done, "ready to accept connections"); err != nil {
		return fmt.Errorf("starting PostgreSQL: %w\n%s", err, p.log.String()[from:])
	}
	return nil
}

func (p *Postgres) remove() {
	_ = p.proc.end(syscall.SIGQUIT)
	_ = os.RemoveAll(p.dir)
	if p.release != nil {
		p.release()
	}
}
