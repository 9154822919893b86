package testrig

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Token is the operator token of the tests. $TOKEN in a config stands for it, and
// Caddy.API and Caddy.Send send it.
const Token = "an-operator-token-for-tests"

// Caddy is one node of the gateway: its folder and ports, which last for the whole
// test, and a process, which can be stopped and started again.
//
// In a Caddyfile given to it, $SITE and $SITE2 stand for site addresses that
// serve URL and URL2, $PORT and $PORT2 for their ports, $DIR for Dir and
// $TOKEN for Token. The admin address and a loopback bind are added to the
// global options. A config that starts with `{"` is JSON, and gets only the
// substitutions.
type Caddy struct {
	Dir         string   // working and home folder; data is under Dir/data/caddy
	Port, Port2 int      // reserved for sites
	URL, URL2   string   // http://127.0.0.1:<port>
	Admin       string   // host:port of the admin endpoint
	Env         []string // extra KEY=value pairs for the next process
	Binary      string   // overrides the default binary

	t      T
	config string
	proc   *process
	log    output
}

// New prepares a node without starting it. When the test ends the node is
// killed, and a data race or panic in its log fails the test.
func New(t T) *Caddy {
	t.Helper()
	c := &Caddy{t: t, Dir: t.TempDir(), Port: Port(t), Port2: Port(t), Admin: Addr(Port(t))}
	c.URL, c.URL2 = "http://"+Addr(c.Port), "http://"+Addr(c.Port2)
	t.Cleanup(c.cleanup)
	return c
}

// Start runs a new node, with extra KEY=value pairs in its environment.
func Start(t T, caddyfile string, env ...string) *Caddy {
	t.Helper()
	c := New(t)
	c.Env = env
	c.Start(caddyfile)
	return c
}

// Start runs the node on whatever data it has, and waits until it serves.
func (c *Caddy) Start(caddyfile string) {
	c.t.Helper()
	must(c.t, c.TryStart(caddyfile))
}

// TryStart is Start for a config that may be refused. The error has the log.
func (c *Caddy) TryStart(caddyfile string) error {
	c.t.Helper()
	if c.proc.running() {
		c.t.Fatalf("Caddy is already running")
	}
	cmd := c.Command("run", "--config", c.writeConfig(caddyfile))
	cmd.Stdout, cmd.Stderr = &c.log, &c.log
	from := len(c.Log())
	proc, err := spawn(cmd)
	if err != nil {
		return err
	}
	c.proc = proc
	if _, err := c.log.await(from, proc.done, "serving initial configuration"); err != nil {
		_ = proc.end(syscall.SIGKILL)
		return fmt.Errorf("starting Caddy: %w\n%s", err, c.Log()[from:])
	}
	c.config = caddyfile
	return nil
}

// Restart starts a stopped or killed node with the last config that loaded.
func (c *Caddy) Restart() {
	c.t.Helper()
	c.Start(c.config)
}

// Config is the last config that loaded, as it was given.
func (c *Caddy) Config() string { return c.config }

// Reload loads a config into the running process, even an unchanged one.
func (c *Caddy) Reload(caddyfile string) {
	c.t.Helper()
	must(c.t, c.TryReload(caddyfile))
}

// TryReload is Reload for a config that may be refused.
func (c *Caddy) TryReload(caddyfile string) error {
	contentType := "text/caddyfile"
	if isJSON(caddyfile) {
		contentType = "application/json"
	}
	load := func() (Response, error) {
		return Try(http.MethodPost, "http://"+c.Admin+"/load", c.Expand(caddyfile),
			"Content-Type", contentType, "Cache-Control", "must-revalidate", "Connection", "close")
	}
	res, err := load()
	if res.Status == 0 && (errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF)) {
		// Each load replaces the admin server. This request may have reached the
		// previous one just as it was closing.
		res, err = load()
	}
	if err != nil {
		return err
	}
	reloaded.Store(c.URL, time.Now())
	reloaded.Store(c.URL2, time.Now())
	// After adapter warnings, Caddy reports a failed load under status 200.
	if res.Status != http.StatusOK || strings.Contains(res.Body, `{"error":`) {
		return fmt.Errorf("reloading Caddy: %s", res.Body)
	}
	c.config = caddyfile
	return nil
}

// Validate runs "caddy validate" on the node's data. The error has the output.
func (c *Caddy) Validate(caddyfile string) error {
	c.t.Helper()
	if res := c.Run("", "validate", "--config", c.writeConfig(caddyfile)); res.Code != 0 {
		return fmt.Errorf("caddy validate: %s%s", res.Stdout, res.Stderr)
	}
	return nil
}

// Result is what a command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a subcommand to its end, in the node's folder and environment.
func (c *Caddy) Run(stdin string, args ...string) Result {
	c.t.Helper()
	var stdout, stderr strings.Builder
	cmd := c.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	proc, err := spawn(cmd)
	must(c.t, err)
	must(c.t, proc.wait())
	c.failOnCrashReport(stderr.String())
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Command prepares a subcommand in the node's folder and environment.
func (c *Caddy) Command(args ...string) *exec.Cmd {
	c.t.Helper()
	if c.Binary == "" {
		c.Binary = Binary(c.t)
	}
	cmd := exec.Command(c.Binary, args...)
	cmd.Dir = c.Dir
	// By default, a program with the race detector sleeps for a second before it exits.
	cmd.Env = append(os.Environ(), "HOME="+c.Dir, "CADDY_ADMIN="+c.Admin, "GORACE=atexit_sleep_ms=0",
		"XDG_DATA_HOME="+filepath.Join(c.Dir, "data"), "XDG_CONFIG_HOME="+filepath.Join(c.Dir, "config"))
	cmd.Env = append(cmd.Env, c.Env...)
	return cmd
}

// Kill is kill -9, and waits for the exit.
func (c *Caddy) Kill() {
	c.t.Helper()
	must(c.t, c.proc.end(syscall.SIGKILL))
}

// Stop sends SIGTERM and waits for a clean exit.
func (c *Caddy) Stop() {
	c.t.Helper()
	must(c.t, c.proc.end(syscall.SIGTERM))
	must(c.t, c.proc.err)
}

// Freeze stops the process with SIGSTOP until Thaw.
func (c *Caddy) Freeze() {
	c.t.Helper()
	c.proc.freeze(c.t)
}

// Thaw lets a frozen process go on.
func (c *Caddy) Thaw() {
	c.t.Helper()
	c.proc.thaw(c.t)
}

// PID is the id of the latest process.
func (c *Caddy) PID() int { return c.proc.cmd.Process.Pid }

// Log is all that the node's processes have logged.
func (c *Caddy) Log() string { return c.log.String() }

// LogLines returns the lines logged so far that contain every part.
func (c *Caddy) LogLines(parts ...string) []string { return matching(c.Log(), parts) }

// WaitLog waits for a line, past or future, that contains every part.
func (c *Caddy) WaitLog(parts ...string) string {
	c.t.Helper()
	line, err := c.log.await(0, c.proc.done, parts...)
	must(c.t, err)
	return line
}

// WriteFile puts a file in the node's folder and returns its path.
func (c *Caddy) WriteFile(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.Dir, name)
	must(c.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Expand makes the substitutions that the doc comment of Caddy lists.
func (c *Caddy) Expand(config string) string {
	port, port2 := strconv.Itoa(c.Port), strconv.Itoa(c.Port2)
	config = strings.NewReplacer("$SITE2", "http://:"+port2, "$SITE", "http://:"+port,
		"$PORT2", port2, "$PORT", port, "$DIR", c.Dir, "$TOKEN", Token).Replace(strings.TrimSpace(config))
	if isJSON(config) {
		return config
	}
	options := "{\n\tadmin " + c.Admin + "\n\tdefault_bind 127.0.0.1\n\tskip_install_trust\n"
	if rest, ok := strings.CutPrefix(config, "{\n"); ok {
		return options + rest + "\n"
	}
	return options + "}\n\n" + config + "\n"
}

func isJSON(config string) bool {
	rest, ok := strings.CutPrefix(strings.TrimSpace(config), "{")
	return ok && strings.HasPrefix(strings.TrimSpace(rest), `"`)
}

func (c *Caddy) writeConfig(config string) string {
	c.t.Helper()
	if isJSON(config) {
		return c.WriteFile("caddy.json", c.Expand(config))
	}
	return c.WriteFile("Caddyfile", c.Expand(config))
}

// failOnCrashReport fails the test if log has the report of a data race or a panic.
func (c *Caddy) failOnCrashReport(log string) {
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: ", "panic serving"} {
		if _, report, found := strings.Cut(log, sign); found {
			c.t.Errorf("Caddy reported: %s%.8000s", sign, report)
		}
	}
}

func (c *Caddy) cleanup() {
	if err := c.proc.end(syscall.SIGKILL); err != nil {
		c.t.Errorf("%v", err)
	}
	c.failOnCrashReport(c.Log())
	if c.t.Failed() && c.proc != nil {
		c.t.Logf("end of the log of Caddy at %s:\n%s", c.URL, tail(c.Log(), 6000))
	}
}
