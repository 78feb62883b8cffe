package query_test

import (
	"context"
	"fmt"
	"log"

	"madfs/madstack"
	"madfs/madstack/query"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
)

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	fabric := check(sim.New(sim.BuiltIn(), sim.Config{})) // or umad.Open, or ibsim.Open
	defer fabric.Close()
	core := check(madstack.Open(fabric.Ports()[0], nil))
	defer core.Close()
	session := check(check(query.NewPort(core, nil)).Open(nil))

	result := check(session.Do(context.Background(), query.Request{Attr: mad.PortInfo, Target: query.ToName("host05 mlx5_0")}))
	fmt.Println("LID", result.Uint("LID"), "at", result.Rate)
	// Output: LID 5 at 4xHDR
}

// The fields given are those that the SA matches on.
func Example_table() {
	fabric := check(sim.New(sim.BuiltIn(), sim.Config{}))
	defer fabric.Close()
	core := check(madstack.Open(fabric.Ports()[0], nil))
	defer core.Close()
	session := check(check(query.NewPort(core, nil)).Open(nil))

	request := query.Request{Method: mad.MethodGetTable, Attr: mad.NodeRecord}
	if err := request.Put(mad.NodeRecord.MustField("NodeType"), "Switch"); err != nil {
		log.Print(err)
	}
	table := check(session.Do(context.Background(), request))
	lid, name := mad.NodeRecord.MustField("LID"), mad.NodeRecord.MustField("NodeString")
	for i := range table.Rows() {
		fmt.Printf("%d %s\n", lid.Get(table.Row(i)), name.Text(table.Row(i)))
	}
	// Unordered output:
	// 7 leaf 01
	// 8 leaf 02
	// 9 leaf 03
	// 10 leaf 04
	// 11 spine 01
	// 12 spine 02
}

// A Set changes only the fields that it names, and will not cut its own path.
func Example_set() {
	fabric := check(sim.New(sim.BuiltIn(), sim.Config{}))
	defer fabric.Close()
	core := check(madstack.Open(fabric.Ports()[0], nil))
	defer core.Close()
	session := check(check(query.NewPort(core, nil)).Open(nil))

	for _, port := range []mad.PortNum{3, 1} { // this host is on port 1
		request := query.Request{
			Method: mad.MethodSet, Attr: mad.PortInfo, Target: query.ToName("leaf 01"),
			Select: mad.Selection{Port: port, Given: mad.SelectPort},
		}
		if err := request.Put(mad.PortInfo.MustField("PortPhysicalState"), "Disabled"); err != nil {
			log.Print(err)
		}
		if result, err := session.Do(context.Background(), request); err != nil {
			fmt.Printf("%.36s\n", err)
		} else {
			fmt.Println("port", port, "is", mad.PhysState(result.Uint("PortPhysicalState")))
		}
	}
	// Output:
	// port 3 is Disabled
	// port 1 is on this request's own path
}
