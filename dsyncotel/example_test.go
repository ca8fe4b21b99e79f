package dsyncotel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/dsyncotel"
)

func ExampleNewHook() {
	ctx := context.Background()
	reader := metric.NewManualReader() // a service would use an exporter, such as Prometheus's
	hook, err := dsyncotel.NewHook(otel.GetTracerProvider(), metric.NewMeterProvider(metric.WithReader(reader)))
	if err != nil {
		log.Fatal(err)
	}
	client, err := dsync.Open(ctx, "mem://example", dsync.WithHook(hook))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	limiter := dsync.NewLimiter(client, "search/acme", dsync.Rate{N: 2, Per: time.Hour, Burst: 2}, dsync.WithLabel("search"))
	for range 5 {
		_ = limiter.TryWait(ctx)
	}

	var all metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &all); err != nil {
		panic(err)
	}
	for _, m := range all.ScopeMetrics[0].Metrics {
		if m.Name == "dsync.rate.decisions" {
			for _, p := range m.Data.(metricdata.Sum[int64]).DataPoints {
				outcome, _ := p.Attributes.Value("dsync.outcome")
				fmt.Println(outcome.AsString(), p.Value)
			}
		}
	}
	// Unordered output:
	// granted 2
	// limited 3
}
