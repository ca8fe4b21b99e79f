// Package dsyncotel reports what a dsync client does to OpenTelemetry.
//
// Each wait is a span named dsync.wait, and each lease one named dsync.hold,
// which is the parent of the spans of the work. The metrics are
//
//	dsync.wait.duration     histogram, in seconds, by dsync.outcome
//	dsync.rate.decisions    calls of a Limiter or a Gate, by dsync.outcome
//	dsync.hold.duration     histogram, in seconds
//	dsync.waiting           callers that are waiting
//	dsync.held              leases that are held
//	dsync.lost              leases that were lost
//	dsync.renewal.failures  attempts to renew the session that failed
//
// All but the last have the attributes dsync.primitive and dsync.label. Only
// spans have dsync.key and dsync.token.
//
// The outcomes are granted, busy, canceled, unavailable and error. A wait for a
// rate is a wait like any other, and is busy if the rate refuses it. In
// dsync.rate.decisions that outcome is limited, and busy means that a Gate had no
// permit.
package dsyncotel

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/dsync-go/dsync"
)

const scope = "github.com/dsync-go/dsync/dsyncotel"

type instruments struct {
	tracer             trace.Tracer
	waitTime, holdTime metric.Float64Histogram
	waiting, held      metric.Int64UpDownCounter
	lost, failures     metric.Int64Counter
	decisions          metric.Int64Counter
}

// NewHook returns a hook for [dsync.WithHook], which clients may share. The
// global providers are otel.GetTracerProvider() and otel.GetMeterProvider().
func NewHook(traces trace.TracerProvider, metrics metric.MeterProvider) (dsync.Hook, error) {
	m := metrics.Meter(scope)
	seconds := func(name, what string) (metric.Float64Histogram, error) {
		return m.Float64Histogram(name, metric.WithDescription(what), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300))
	}
	in := &instruments{tracer: traces.Tracer(scope)}
	var errs [7]error
	in.waitTime, errs[0] = seconds("dsync.wait.duration", "Time spent waiting for a lease or a rate.")
	in.holdTime, errs[1] = seconds("dsync.hold.duration", "Time for which a lease was held.")
	in.waiting, errs[2] = m.Int64UpDownCounter("dsync.waiting", metric.WithDescription("Callers that are waiting."))
	in.held, errs[3] = m.Int64UpDownCounter("dsync.held", metric.WithDescription("Leases that are held."))
	in.lost, errs[4] = m.Int64Counter("dsync.lost", metric.WithDescription("Leases that were lost."))
	in.failures, errs[5] = m.Int64Counter("dsync.renewal.failures", metric.WithDescription("Failed attempts to renew a session."))
	in.decisions, errs[6] = m.Int64Counter("dsync.rate.decisions", metric.WithDescription("Calls of a limiter or a gate."))
	if err := errors.Join(errs[:]...); err != nil {
		return dsync.Hook{}, err
	}
	in.failures.Add(context.Background(), 0) // so that an alert has a series before the first failure
	return dsync.Hook{
		Wait:          in.wait,
		Hold:          in.hold,
		RenewalFailed: func(error) { in.failures.Add(context.Background(), 1) },
	}, nil
}

// start begins a span, and returns the attributes that suit metrics too.
func (in *instruments) start(ctx context.Context, name string, op dsync.Operation) (context.Context, trace.Span, metric.MeasurementOption) {
	few := []attribute.KeyValue{attribute.String("dsync.primitive", op.Primitive), text("dsync.label", op.Label)}
	ctx, span := in.tracer.Start(ctx, name, trace.WithAttributes(few...), trace.WithAttributes(
		text("dsync.key", op.Key),
		attribute.Bool("dsync.shared", op.Shared),
	))
	return ctx, span, metric.WithAttributes(few...)
}

// text makes an attribute of valid UTF-8, since exporters refuse other bytes.
func text(name, value string) attribute.KeyValue {
	return attribute.String(name, strings.ToValidUTF8(value, "\uFFFD"))
}

func (in *instruments) wait(ctx context.Context, op dsync.Operation) func(error) {
	ctx, span, few := in.start(ctx, "dsync.wait", op)
	in.waiting.Add(ctx, 1, few)
	began := time.Now()
	return func(err error) {
		name, fault := outcome(err)
		result := attribute.String("dsync.outcome", name)
		in.waiting.Add(ctx, -1, few)
		in.waitTime.Record(ctx, time.Since(began).Seconds(), few, metric.WithAttributes(result))
		if op.Primitive == "limiter" || op.Primitive == "gate" {
			decision := result
			if _, limited := errors.AsType[*dsync.RateError](err); limited {
				decision = result.Key.String("limited")
			}
			in.decisions.Add(ctx, 1, few, metric.WithAttributes(decision))
		}
		span.SetAttributes(result)
		if fault {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

func outcome(err error) (name string, fault bool) {
	switch {
	case err == nil:
		return "granted", false
	case errors.Is(err, dsync.ErrUnavailable):
		return "unavailable", true
	case errors.Is(err, dsync.ErrBusy):
		return "busy", false
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, dsync.ErrClosed):
		return "canceled", false
	}
	return "error", true
}

func (in *instruments) hold(ctx context.Context, op dsync.Operation, t dsync.Token) (context.Context, func(error)) {
	ctx, span, few := in.start(ctx, "dsync.hold", op)
	span.SetAttributes(attribute.Stringer("dsync.token", t))
	in.held.Add(ctx, 1, few)
	in.lost.Add(ctx, 0, few) // Prometheus sees no increase in a series that starts at 1
	began := time.Now()
	return ctx, func(err error) {
		in.held.Add(ctx, -1, few)
		in.holdTime.Record(ctx, time.Since(began).Seconds(), few)
		if errors.Is(err, dsync.ErrLost) {
			in.lost.Add(ctx, 1, few)
		}
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}
