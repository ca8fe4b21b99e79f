package quiet_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/all"
)

// storeVariable makes the test binary act as the program under test.
const storeVariable = "DSYNC_QUIET_STORE"

func TestMain(m *testing.M) {
	if url := os.Getenv(storeVariable); url != "" {
		child(url)
		return
	}
	goleak.VerifyTestMain(m)
}

// child keeps one client busy for each kind of logger, until standard input ends.
// Both loggers write JSON to standard output.
func child(url string) {
	_ = mysql.SetLogger(log.Default()) // package testmysql has silenced the driver
	ctx, cancel := context.WithCancel(context.Background())
	encoder := zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
	var running sync.WaitGroup
	for name, logger := range map[string]dsync.ClientOption{
		"zap":  dsync.WithLogger(zap.New(zapcore.NewCore(encoder, os.Stdout, zap.DebugLevel)).With(zap.String("client", "zap"))),
		"slog": dsync.WithSlog(slog.New(slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelDebug})).With("client", "slog")),
	} {
		c, err := dsync.Open(ctx, url, logger, dsync.WithTTL(2*time.Second))
		if err != nil {
			log.Fatal(err)
		}
		defer c.Close()
		repeat := func(f func() error) {
			running.Go(func() {
				for ctx.Err() == nil {
					_ = f() // the outages make it fail
				}
			})
		}
		for range 2 { // a leader, and a candidate that waits
			repeat(func() error {
				return dsync.NewElection(c, name).Run(ctx, "", func(ctx context.Context, _ *dsync.Lease) error {
					fmt.Printf(`{"client": %q, "msg": "leading"}`+"\n", name)
					<-ctx.Done()
					return nil
				})
			})
		}
		repeat(func() error { return dsync.NewLimiter(c, "rate", dsync.Rate{N: 5, Per: time.Second}).Wait(ctx) })
		states := dsync.NewElection(c, name).Observe(ctx)
		running.Go(func() {
			for range states {
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	cancel()
	running.Wait()
}
