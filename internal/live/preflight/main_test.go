package preflight_test

import (
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/testutil/rig"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { rig.Main(m) }
