// The endpoint picker on which llm-d's router is built, made to accept that router's command line.
package main

import (
	"os"
	"regexp"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/gateway-api-inference-extension/cmd/epp/runner"
)

var scorer = regexp.MustCompile(`(?m)^ *- (type: no-hit-lru-scorer|pluginRef: no-hit-lru-scorer\s+weight: \d+)\n`)

// For a model with prefill, which only llm-d's plugins can serve. The router then starts, and picks any pod.
const anyPod = `{"apiVersion": "inference.networking.x-k8s.io/v1alpha1", "kind": "EndpointPickerConfig",
	"plugins": [{"type": "queue-scorer"}]}`

func main() {
	var kept []string
	for _, word := range os.Args {
		if strings.Contains(word, "disagg-profile-handler") {
			word = anyPod
		}
		// Only llm-d has these flags and this scorer.
		if !strings.HasPrefix(word, "--grpc-max-") {
			kept = append(kept, scorer.ReplaceAllString(word, ""))
		}
	}
	// Its default of twenty polls a second would take much of a small machine.
	os.Args = append(kept, "--refresh-metrics-interval=1s", "--metrics-staleness-threshold=30s")
	if runner.NewRunner().Run(ctrl.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}
