package loadtest_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/loadtest/loadtest/pkg/loadtest"
)

// This runs on the simulator. Against a real server, set URL and leave out the key sim.
func ExampleRun() {
	result, err := loadtest.Run(context.Background(), loadtest.Config{
		Concurrency: []int{1, 4},
		Requests:    8,
		SLOs:        []string{"ttft<10s@p95"},
		Scenario:    "{sim: quick, output-tokens: 4}",
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, level := range result.Levels {
		fmt.Printf("%d at once: %d ok\n", level.Concurrency, level.Requests.OK)
	}
	fmt.Println("passed:", result.Passed)
	// Output:
	// 1 at once: 8 ok
	// 4 at once: 8 ok
	// passed: true
}

// TestTheServerMeetsItsSLO shows how to gate a Go test on an SLO.
func TestTheServerMeetsItsSLO(t *testing.T) {
	result, err := loadtest.Run(t.Context(), loadtest.Config{
		Concurrency: []int{4},
		Requests:    20,
		SLOs:        []string{"ttft<10s@p95", "errors<1%"},
		Scenario:    "{sim: quick, output-tokens: 4}",
	})
	if err != nil {
		t.Fatal(err)
	}
	if !result.Passed {
		t.Error(result.Reason)
	}
}
