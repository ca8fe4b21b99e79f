package kubernetes_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/dsync-go/dsync/internal/storetest"
)

func TestProgramsLinkNoMoreOfKubernetesThanTheyUse(t *testing.T) {
	const module = "github.com/dsync-go/dsync"
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`,
		module, module+"/backend/...", module+"/examples/flashsale").Output()
	storetest.Check(t, err)
	linking := 0
	for line := range strings.Lines(string(out)) {
		pkg, deps, _ := strings.Cut(line, " ")
		unwanted := "k8s.io/"
		if pkg == module+"/backend/kubernetes" || pkg == module+"/backend/all" {
			unwanted = "k8s.io/api/"
			linking += strings.Count(deps, " k8s.io/client-go/rest ")
		}
		for dep := range strings.FieldsSeq(deps) {
			if strings.Contains(dep, unwanted) {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
	if linking != 2 {
		t.Errorf("the list does not show that two packages link client-go:\n%s", out)
	}
}
