package tests

import (
	"testing"

	"madfs/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
