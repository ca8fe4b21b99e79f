package dsyncotel_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/dsyncotel"
	"github.com/dsync-go/dsync/dsynctest"
	"github.com/dsync-go/dsync/internal/storetest"
)

// collect returns a line for each data point: its name, attributes and sum.
func collect(t *testing.T, reader metric.Reader) (lines []string) {
	synctest.Wait()
	var all metricdata.ResourceMetrics
	storetest.Check(t, reader.Collect(t.Context(), &all))
	add := func(name string, attrs attribute.Set, value float64) {
		lines = append(lines, fmt.Sprint(name, "{", attrs.Encoded(attribute.DefaultEncoder()), "} ", value))
	}
	for _, m := range all.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(m.Name, p.Attributes, float64(p.Value))
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(m.Name, p.Attributes, p.Sum)
			}
		}
	}
	return lines
}

func TestMetricsAndSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, spans := metric.NewManualReader(), tracetest.NewSpanRecorder()
		traces := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
		hook, err := dsyncotel.NewHook(traces, metric.NewMeterProvider(metric.WithReader(reader)))
		storetest.Check(t, err)
		store := dsynctest.NewStore(t)
		m := dsync.NewMutex(store.Client(dsync.WithHook(hook)), "stock/42", dsync.WithLabel("stock"))
		expect := func(want ...string) {
			t.Helper()
			got := collect(t, reader)
			for _, line := range want {
				if !slices.Contains(got, strings.NewReplacer("L", "dsync.label=stock", "P", "dsync.primitive=mutex").Replace(line)) {
					t.Errorf("no %s among\n%s", line, strings.Join(got, "\n"))
				}
			}
			if strings.Contains(strings.Join(got, ""), "stock/42") {
				t.Error("a metric has the key")
			}
		}

		storetest.Check(t, m.Do(t.Context(), func(ctx context.Context, _ *dsync.Lease) error {
			_, work := traces.Tracer("app").Start(ctx, "work")
			work.End()
			m.TryLock()
			go m.Lock()
			time.Sleep(2 * time.Second)
			expect("dsync.held{L,P} 1", "dsync.lost{L,P} 0", "dsync.waiting{L,P} 1", "dsync.wait.duration{L,dsync.outcome=busy,P} 0")
			return nil
		}))
		expect("dsync.held{L,P} 1", "dsync.waiting{L,P} 0", "dsync.hold.duration{L,P} 2", "dsync.wait.duration{L,dsync.outcome=granted,P} 2")
		store.Lose("stock/42")
		expect("dsync.held{L,P} 0", "dsync.lost{L,P} 1")
		m.Unlock()
		expect("dsync.held{L,P} 0", "dsync.lost{L,P} 1")
		expect("dsync.renewal.failures{} 0")
		store.Down()
		time.Sleep(5 * time.Second)
		if slices.Contains(collect(t, reader), "dsync.renewal.failures{} 0") {
			t.Error("no renewal failure was counted")
		}

		byName := make(map[string][]trace.ReadOnlySpan)
		for _, span := range spans.Ended() {
			byName[span.Name()] = append(byName[span.Name()], span)
		}
		holds := byName["dsync.hold"]
		if len(holds) != 2 || len(byName["dsync.wait"]) != 3 {
			t.Fatalf("the spans are %v", byName)
		}
		if byName["work"][0].Parent().SpanID() != holds[0].SpanContext().SpanID() {
			t.Error("the work's span is not a child of the lease's")
		}
		if holds[0].Status().Code != codes.Unset || holds[1].Status().Code != codes.Error {
			t.Error("only the lost lease's span must be an error")
		}
		if !slices.Contains(holds[0].Attributes(), attribute.String("dsync.key", "stock/42")) {
			t.Error("the span has no key")
		}
	})
}

func TestRateMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := metric.NewManualReader()
		hook, err := dsyncotel.NewHook(noop.NewTracerProvider(), metric.NewMeterProvider(metric.WithReader(reader)))
		storetest.Check(t, err)
		store, ctx := dsynctest.NewStore(t), t.Context()
		c, rate := store.Client(dsync.WithHook(hook)), dsync.Rate{N: 1, Per: 2 * time.Second}
		l := dsync.NewLimiter(c, "tenant/1", rate, dsync.WithLabel("search"))
		g := dsync.NewGate(c, "tenant/2", 1, rate, dsync.WithLabel("api\xff"))

		// The metrics say how these calls end.
		_, _, _ = l.TryWait(ctx), l.TryWait(ctx), l.Wait(ctx)
		_ = g.Do(ctx, func(context.Context, *dsync.Lease) error { _, err := g.TryAcquire(ctx); return err })
		_, _ = g.TryAcquire(ctx)
		dsync.NewMutex(c, "tenant/3").Lock()
		store.Down()
		_ = l.TryWait(ctx)

		got := collect(t, reader)
		line := func(name, label, outcome, primitive string, value int) string {
			return fmt.Sprintf("dsync.%s{dsync.label=%s,dsync.outcome=%s,dsync.primitive=%s} %d", name, label, outcome, primitive, value)
		}
		if waited := line("wait.duration", "search", "granted", "limiter", 2); !slices.Contains(got, waited) || strings.Contains(strings.Join(got, ""), "tenant") {
			t.Errorf("want %s and no key among\n%s", waited, strings.Join(got, "\n"))
		}
		got = slices.DeleteFunc(got, func(s string) bool { return !strings.HasPrefix(s, "dsync.rate.") })
		if slices.Sort(got); !slices.Equal(got, []string{
			line("rate.decisions", "api\uFFFD", "busy", "gate", 1),
			line("rate.decisions", "api\uFFFD", "granted", "gate", 1),
			line("rate.decisions", "api\uFFFD", "limited", "gate", 1),
			line("rate.decisions", "search", "granted", "limiter", 2),
			line("rate.decisions", "search", "limited", "limiter", 1),
			line("rate.decisions", "search", "unavailable", "limiter", 1),
		}) {
			t.Errorf("the decisions are\n%s", strings.Join(got, "\n"))
		}
	})
}
