package caddymodule

import (
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// runningLog is the logger of everything that outlives a config: the stores
// and the dispatcher. Each entry goes to the logs of the config that is running
// when it is written. A config's own logger would keep its outputs and levels
// after a reload.
var runningLog = zap.New(runningCore{}).Named("webhooks")

// configLogs has the App's logger of each config that has started and has not
// been cleaned up. There are two during a reload.
var configLogs loggerStack

type loggerStack struct {
	mu      sync.RWMutex
	loggers []*zap.Logger
}

func (s *loggerStack) add(log *zap.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loggers = append(s.loggers, log)
}

func (s *loggerStack) remove(log *zap.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loggers = slices.DeleteFunc(s.loggers, func(l *zap.Logger) bool { return l == log })
}

// newest returns the logger of the config that started last. It returns Caddy's default log if the running
// config has no webhook handlers, as when the previous config's last request closes a store.
func (s *loggerStack) newest() *zap.Logger {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.loggers) == 0 {
		return caddy.Log()
	}
	return s.loggers[len(s.loggers)-1]
}

// runningCore is a zapcore.Core that hands each call to the newest of configLogs.
type runningCore struct{ fields []zapcore.Field }

func (c runningCore) target() zapcore.Core {
	core := configLogs.newest().Core()
	if len(c.fields) > 0 {
		return core.With(c.fields)
	}
	return core
}

func (c runningCore) With(fields []zapcore.Field) zapcore.Core {
	return runningCore{slices.Concat(c.fields, fields)}
}

func (c runningCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return c.target().Check(e, checked)
}

func (c runningCore) Write(e zapcore.Entry, fields []zapcore.Field) error {
	return c.target().Write(e, fields)
}

func (c runningCore) Enabled(level zapcore.Level) bool { return c.target().Enabled(level) }
func (c runningCore) Sync() error                      { return c.target().Sync() }
