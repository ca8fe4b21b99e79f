//go:build unix

package torture

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/dsync-go/dsync/internal/storetest"
)

// save leaves the history, and Porcupine's view of the holds that break the
// grant rule, or else of the last holds on the set.
func (r *run) save(dir string, v verdict) {
	text, err := json.Marshal(struct {
		Violations []string
		History    *history
	}{v.violations, r.history})
	storetest.Check(r.t, err)
	storetest.Check(r.t, os.MkdirAll(dir, 0o750))
	storetest.Check(r.t, os.WriteFile(filepath.Join(dir, "history.json"), text, 0o600))
	if v.witness == nil {
		holds := slices.DeleteFunc(slices.Clone(r.history.Holds), func(h Hold) bool { return h.Key != "set" || h.Confirmed == 0 })
		v.witness = holds[max(0, len(holds)-200):]
	}
	_, info := porcupine.CheckOperationsVerbose(grantRule, operations(v.witness), time.Minute)
	storetest.Check(r.t, porcupine.VisualizePath(grantRule, info, filepath.Join(dir, "history.html")))
}

// A step is a holder coming or going.
type step struct {
	Hold
	leaves bool
}

// grantRule is the model of one key. Its state is the holders.
var grantRule = porcupine.Model{
	Init: func() any { return []Hold(nil) },
	Step: func(state, input, _ any) (bool, any) {
		holders, s := state.([]Hold), input.(step)
		if s.leaves {
			return true, slices.DeleteFunc(slices.Clone(holders), func(h Hold) bool { return h.ID == s.ID })
		}
		holders = append(slices.Clip(holders), s.Hold)
		return fit(holders...), holders
	},
	Equal: func(a, b any) bool { return slices.Equal(a.([]Hold), b.([]Hold)) },
	DescribeOperation: func(input, _ any) string {
		s := input.(step)
		if s.leaves {
			return fmt.Sprint("last holds ", s.Token)
		}
		return fmt.Sprintf("takes %d of %d of %s with %d", s.Weight, s.Limit, s.Key, s.Token)
	},
}

func operations(holds []Hold) (ops []porcupine.Operation) {
	for _, h := range holds {
		at := func(t time.Duration, leaves bool) porcupine.Operation {
			return porcupine.Operation{ClientId: h.Worker, Input: step{h, leaves}, Call: int64(t), Return: int64(t)}
		}
		ops = append(ops, at(h.Granted, false), at(h.Confirmed+1, true))
	}
	return ops
}
