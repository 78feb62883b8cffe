package madstack_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"madfs/madstack"
	"madfs/verbs"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
)

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleAgent_Do() {
	fabric := check(sim.New(sim.BuiltIn(), sim.Config{})) // or umad.Open, or ibsim.Open
	defer fabric.Close()
	port := check(madstack.Open(fabric.Ports()[0], nil))
	defer port.Close()
	agent := check(port.Register(nil))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	request := mad.New(mad.ClassSubnDirected, mad.MethodGet, mad.NodeDescription.ID, 0)
	request.SetRoute(check(mad.ParseRoute("0,1")))
	response := check(agent.Do(ctx, madstack.Send{MAD: request, Timeout: time.Second, Retries: 2}))

	fmt.Printf("%s\n", mad.NodeDescription.MustField("NodeString").Text(response.Payload()))
	// Output: leaf 01
}

// Send returns at once, so any number of requests can be outstanding.
func ExampleAgent_Send() {
	fabric := check(sim.New(sim.BuiltIn(), sim.Config{}))
	defer fabric.Close()
	port := check(madstack.Open(fabric.Ports()[0], nil))
	defer port.Close()
	agent := check(port.Register(nil))

	ended := make(chan string, 2) // a handler must not block
	handler := madstack.HandlerFunc(func(s *madstack.Send, result *madstack.Result) {
		ended <- fmt.Sprintf("LID %d: %d bytes, error %v", s.To.LID, len(result.Response), result.Err)
	})
	ask := func(lid mad.LID) *madstack.Send {
		s := &madstack.Send{
			MAD: mad.New(mad.ClassSubn, mad.MethodGet, mad.NodeInfo.ID, 0),
			To:  mad.Address{LID: lid}, Timeout: time.Hour, Handler: handler,
		}
		if err := agent.Send(s); err != nil {
			log.Fatal(err)
		}
		return s
	}
	toNobody := ask(999)
	ask(7)
	fmt.Println(<-ended)
	agent.Cancel(toNobody)
	fmt.Println(<-ended)
	// Output:
	// LID 7: 256 bytes, error <nil>
	// LID 999: 0 bytes, error cancelled
}

// One port serves ibping's class, and another pings it.
func ExampleAgent_Listen() {
	fabric := check(sim.New(sim.BuiltIn(), sim.Config{}))
	defer fabric.Close()
	here, there := check(madstack.Open(fabric.Ports()[0], nil)), check(madstack.Open(fabric.Ports()[1], nil))
	defer here.Close()
	defer there.Close()

	const class, oui = 0x32, 0x001405
	var server *madstack.Agent
	server = check(there.Register(&madstack.AgentConfig{OnRequest: func(request mad.MAD, from mad.Address) {
		response := slices.Clone(request) // which keeps the TID
		response.MakeResponse(0)
		copy(response.Payload(), "pong")
		if err := server.Send(&madstack.Send{MAD: response, To: from}); err != nil {
			log.Print(err)
		}
	}}))
	if err := server.Listen(verbs.Filter{Class: class, Version: 1, OUI: oui, Methods: mad.Methods(mad.MethodGet)}); err != nil {
		log.Print(err)
	}

	ping := mad.New(class, mad.MethodGet, 0, 0)
	ping.SetOUI(oui)
	client := check(here.Register(nil))
	pong := check(client.Do(context.Background(), madstack.Send{MAD: ping, To: mad.Address{LID: there.Info().LID}, Timeout: time.Minute}))
	fmt.Printf("%s\n", pong.Payload()[:4])
	// Output: pong
}
