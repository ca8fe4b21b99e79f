package slogcore_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dsync-go/dsync/internal/slogcore"
)

// A recorder keeps the records that its handler enables, and then fails.
type recorder struct {
	slog.Handler
	records []slog.Record
}

func (r *recorder) Handle(_ context.Context, record slog.Record) error {
	r.records = append(r.records, record)
	return errors.New("the disk is full")
}

func TestLevelsAndAttributesAreKept(t *testing.T) {
	levels := []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}
	want := []slog.Attr{slog.String("key", "k"), slog.Int64("token", 1<<60), slog.Duration("ttl", time.Second), slog.Any("error", io.EOF)}
	for i, least := range levels {
		r := &recorder{Handler: slog.NewTextHandler(io.Discard, &slog.HandlerOptions{Level: least})}
		var stderr strings.Builder
		log := zap.New(slogcore.New(r), zap.ErrorOutput(zapcore.AddSync(&stderr)))
		for _, l := range []zapcore.Level{zap.DebugLevel, zap.InfoLevel, zap.WarnLevel, zap.ErrorLevel} {
			log.Log(l, "message", zap.String("key", "k"), zap.Int64("token", 1<<60), zap.Duration("ttl", time.Second),
				zap.NamedError("none", nil), zap.Error(io.EOF))
		}
		if !slices.EqualFunc(r.records, levels[i:], func(got slog.Record, l slog.Level) bool {
			return got.Level == l && got.Message == "message" && !got.Time.IsZero() && slices.EqualFunc(slices.Collect(got.Attrs), want, slog.Attr.Equal)
		}) {
			t.Errorf("from level %v, the records are %v", least, r.records)
		}
		if stderr.Len() > 0 {
			t.Errorf("zap printed %q", stderr.String())
		}
	}
}

func TestWithKeepsAttributes(t *testing.T) {
	var out strings.Builder
	zap.New(slogcore.New(slog.NewTextHandler(&out, nil))).With(zap.String("key", "k")).Info("message")
	if !strings.HasSuffix(out.String(), "msg=message key=k\n") {
		t.Errorf("the line is %q", out.String())
	}
}
