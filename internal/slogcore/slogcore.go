// Package slogcore sends what a zap logger is given to a handler of log/slog.
package slogcore

import (
	"context"
	"log/slog"

	"go.uber.org/zap/zapcore"
)

// New returns a core that writes to h.
func New(h slog.Handler) zapcore.Core { return core{h} }

type core struct{ handler slog.Handler }

// level maps zap's levels from debug to error, -1 to 2, to slog's, -4 to 8.
func level(l zapcore.Level) slog.Level { return 4 * slog.Level(l) }

func (c core) Enabled(l zapcore.Level) bool { return c.handler.Enabled(context.Background(), level(l)) }

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.handler.WithAttrs(attrs(fields))}
}

func (c core) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(e.Level) {
		return checked.AddCore(e, c)
	}
	return checked
}

// Write drops the handler's error, as slog does. zap would print it to standard error.
func (c core) Write(e zapcore.Entry, fields []zapcore.Field) error {
	record := slog.NewRecord(e.Time, level(e.Level), e.Message, 0)
	record.AddAttrs(attrs(fields)...)
	_ = c.handler.Handle(context.Background(), record)
	return nil
}

func (core) Sync() error { return nil }

func attrs(fields []zapcore.Field) (list []slog.Attr) {
	for _, f := range fields {
		switch f.Type {
		case zapcore.SkipType: // a nil error
		case zapcore.ErrorType: // an encoder would keep only its text
			list = append(list, slog.Any(f.Key, f.Interface))
		default:
			values := zapcore.NewMapObjectEncoder()
			f.AddTo(values)
			list = append(list, slog.Any(f.Key, values.Fields[f.Key]))
		}
	}
	return list
}
