// Package imports keeps in go.mod the libraries that the manual's snippets may import.
// They have a module of their own, so that dsync's users do not depend on them.
//
// To add a library, import it here and run go mod tidy in this directory. Run that also
// after a change to dsync's own requirements.
package imports

import (
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "go.opentelemetry.io/otel/exporters/prometheus"
	_ "go.opentelemetry.io/otel/sdk/metric"

	_ "github.com/dsync-go/dsync/backend/all"
	_ "github.com/dsync-go/dsync/backend/backendtest"
	_ "github.com/dsync-go/dsync/backend/goredis"
	_ "github.com/dsync-go/dsync/cron"
	_ "github.com/dsync-go/dsync/dsyncotel"
)
