package fabric

import (
	"context"
	"strings"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

var _ query.Resolver = (*Fabric)(nil)

// Directory returns a map in which to look up names and GUIDs. If fresh is set, the
// sweep behind it starts after the call.
func (f *Fabric) Directory(ctx context.Context, fresh bool) (query.Directory, error) {
	survey, err := f.survey(ctx, Names|LIDs, fresh)
	if err != nil {
		return nil, err
	}
	m := survey.Map
	m.indexOnce.Do(func() { m.index = indexOf(m) })
	return &m.index, nil
}

// directory lists ports under each thing that a target can say of them.
type directory struct {
	portGUIDs, nodeGUIDs map[mad.GUID][]*Port
	exact, trimmed       map[string][]*Port
}

func indexOf(m *Map) directory {
	d := directory{map[mad.GUID][]*Port{}, map[mad.GUID][]*Port{}, map[string][]*Port{}, map[string][]*Port{}}
	addName := func(name string, port *Port) {
		d.exact[name] = append(d.exact[name], port)
		name = strings.TrimSpace(name)
		d.trimmed[name] = append(d.trimmed[name], port)
	}
	for _, node := range m.Nodes {
		for i := range node.Ports {
			port := &node.Ports[i]
			if !port.isEndpoint() {
				continue
			}
			d.portGUIDs[port.GUID] = append(d.portGUIDs[port.GUID], port)
			d.nodeGUIDs[node.GUID] = append(d.nodeGUIDs[node.GUID], port)
			if node.Described {
				addName(node.Description, port)
			}
			if node.Name != node.Description {
				addName(node.Name, port)
			}
		}
	}
	return d
}

// Find prefers a port GUID to a node GUID, and an exact name to one that differs in
// the white space at its edges.
func (d *directory) Find(target query.Target) []query.Match {
	var ports, otherwise []*Port
	switch target.Kind() {
	case query.ByGUID:
		ports, otherwise = d.portGUIDs[target.GUID()], d.nodeGUIDs[target.GUID()]
	case query.ByName:
		ports, otherwise = d.exact[target.Name()], d.trimmed[strings.TrimSpace(target.Name())]
	}
	if len(ports) == 0 {
		ports = otherwise
	}
	var matches []query.Match
	for _, port := range ports {
		route, reachable := port.Route()
		matches = append(matches, query.Match{
			NodeGUID: port.Node.GUID, PortGUID: port.GUID, Port: port.Number, LID: port.LID,
			Route: route, HasRoute: reachable, Description: port.Node.Description,
		})
	}
	return matches
}
