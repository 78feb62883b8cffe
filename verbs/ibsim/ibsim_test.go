package ibsim_test

import (
	"testing"

	"madfs/tests/ibsimtest"
	"madfs/verbs/ibsim"
	"madfs/verbs/verbstest"
)

func open(t *testing.T, fabric *ibsimtest.Fabric, nodes ...string) *ibsim.Provider {
	t.Helper()
	provider, err := ibsim.Open(ibsim.Config{Name: fabric.Name, Attach: nodes})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = provider.Close() })
	return provider
}

func TestConformance(t *testing.T) {
	verbstest.Run(t, func(t *testing.T) verbstest.Pair {
		fabric := ibsimtest.Start(t, ibsimtest.Small)
		ports := open(t, fabric, "host1", "host2").Ports()
		return verbstest.Pair{Client: ports[0], Server: ports[1], Unplug: fabric.Stop, Plug: func() { fabric.Restart(t) }}
	})
}
