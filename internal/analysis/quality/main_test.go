package quality_test

import (
	"testing"

	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
