package topology

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"madfs/verbs/mad"
)

const (
	anyGUID  = math.MaxUint64
	maxNodes = int(mad.MaxUnicastLID)
	// maxAllPorts is three times what the largest fat tree in one subnet has.
	maxAllPorts = 1 << 20
)

// Read reads ibnetdiscover's output, with or without -g and -f, or an ibsim net file.
//
// Lines that are no part of either format, such as prompts and warnings, are passed
// over. A cable may be listed at one end or both. Nodes without GUIDs get those that
// ibsim would give them. An error names the line and the cause.
func Read(r io.Reader) (*Fabric, error) {
	in := reader{byName: map[string]*Node{}, byGUID: map[mad.GUID]*Node{}, guids: ibsimGUIDs(), defaults: ibsimRate}
	if err := eachLine(r, in.line); err != nil {
		return nil, err
	}
	if len(in.fabric.Nodes) == 0 {
		return nil, in.whyEmpty()
	}
	if in.settingsLine != 0 {
		return nil, atLine(in.settingsLine, errors.New("the file ends before this node's Switch, Ca or Rt line; is it cut short?"))
	}
	if err := in.connect(); err != nil {
		return nil, err
	}
	if err := in.checkPortGUIDs(); err != nil {
		return nil, err
	}
	in.findOrigin()
	fabric := in.fabric
	return &fabric, nil
}

type reader struct {
	fabric Fabric
	byName map[string]*Node
	byGUID map[mad.GUID]*Node
	links  []link
	ports  int // of all nodes so far
	number int // of the line being read

	// node takes the port lines that follow; nil between nodes.
	node   *Node
	listed [MaxPorts + 1]bool

	// What the settings say of the next node.
	settingsLine int // where its GUID was set
	vendorID     uint32
	deviceID     uint16
	systemGUID   mad.GUID
	port0GUID    mad.GUID
	guids        [len(spellings)]guidSource
	defaults     rateMasks

	originNode, originPort mad.GUID
	// unnumbered holds the nodes whose GUIDs the file leaves to ibsim's rule.
	unnumbered []*Node
	stray      error // the first line passed over
}

// guidSource numbers the nodes of one kind.
type guidSource struct {
	base, next mad.GUID
	stated     bool // next comes from a setting that no node has used yet
}

func ibsimGUIDs() (sources [len(spellings)]guidSource) {
	for kind := range sources {
		base := mad.GUID(kind) << 20
		sources[kind] = guidSource{base: base, next: base}
	}
	return sources
}

var nodeKinds = map[string]mad.NodeType{
	"switch": mad.NodeSwitch, "ca": mad.NodeCA, "hca": mad.NodeCA, "rt": mad.NodeRouter,
}

var guidKeys = map[string]mad.NodeType{
	"switchguid": mad.NodeSwitch, "switchguids": mad.NodeSwitch, "rtguid": mad.NodeRouter, "rtguids": mad.NodeRouter,
	"caguid": mad.NodeCA, "caguids": mad.NodeCA, "hcaguid": mad.NodeCA, "hcaguids": mad.NodeCA,
}

var (
	originComment = regexp.MustCompile(`(?i)^#\s*Initiated\s+from\s+node\s+(?:0x)?([0-9a-f]{1,16})\s+port\s+(?:0x)?([0-9a-f]{1,16})`)
	portLine      = regexp.MustCompile(`^\[\s*-?\d*\s*(\]?$|\][\s\p{Z}]*["'(\[]|\].*\[\d+\])`)
	ibsimOnly     = regexp.MustCompile(`(?i)^(include\s*"|module\s*=|@\[\d|do\s+(un|re)?link|do\s+(clear|guid|baselid|error|perf))`)
	otherReports  = []struct {
		line *regexp.Regexp
		tool string
	}{
		{regexp.MustCompile(`^(SW|CA|RT)\s+\d+\s+\d+\s+0x[0-9a-f]{16}\s`), "ibnetdiscover -p"},
		{regexp.MustCompile(`^(Switch|Ca|Router)\s*: 0x[0-9a-f]{16} ports `), "ibnetdiscover -l or ibnodes"},
		{regexp.MustCompile(`^(Switch:? 0x[0-9a-f]{16}|CA:) .*:$`), "iblinkinfo"},
	}
)

func (r *reader) line(number int, line string) error {
	r.number = number
	c := cursor{line}
	word := strings.ToLower(c.span(isLetter))
	kind, isNode := nodeKinds[word]
	switch {
	case line[0] == '#':
		if found := originComment.FindStringSubmatch(line); found != nil {
			r.originNode, r.originPort = hexGUID(found[1]), hexGUID(found[2])
		}
		return nil
	case line[0] == '[' && (len(line) > 1 && isDigit(line[1]) && strings.Contains(line, `"[`) || portLine.MatchString(line)):
		return r.portLine(c)
	case isNode && (c.atDigit() && strings.Contains(line, `"`) || strings.HasPrefix(c.rest, `"`)):
		return r.nodeLine(kind, c)
	case word != "" && (c.take("=") || c.take("+")):
		if known, err := r.setting(word, strings.Contains(line[:len(line)-len(c.rest)], "+"), c); known {
			return err
		}
	case isNode:
		r.node = nil // a damaged node line must not hand its ports to the node before
	}
	if ibsimOnly.MatchString(line) {
		return fmt.Errorf("%s needs ibsim itself; load the file there and save the output of ibnetdiscover", excerpt(line))
	}
	r.noteStray(line)
	return nil
}

func hexGUID(digits string) mad.GUID {
	guid, _ := strconv.ParseUint(digits, 16, 64)
	return mad.GUID(guid)
}

// noteStray remembers the best explanation of a file that turns out to have no nodes.
func (r *reader) noteStray(line string) {
	const patience = 1000 // lines
	if r.number > patience || errors.Is(r.stray, errOtherReport) {
		return
	}
	for _, report := range otherReports {
		if report.line.MatchString(line) {
			r.stray = atLine(r.number, fmt.Errorf("this is the output of %s, %w", report.tool, errOtherReport))
			return
		}
	}
	if r.stray == nil {
		r.stray = atLine(r.number, fmt.Errorf("%s is not part of a topology, and %w", excerpt(line), errNoNodes))
	}
}

var (
	errOtherReport = errors.New("which lacks facts that a topology needs; save the output of plain ibnetdiscover")
	errNoNodes     = errors.New("the file has no Switch, Ca, Hca or Rt line; expected the output of ibnetdiscover or an ibsim net file")
)

func (r *reader) whyEmpty() error {
	if r.stray != nil {
		return r.stray
	}
	return errNoNodes
}

// setting reads the value of a key=value line.
func (r *reader) setting(key string, relative bool, c cursor) (known bool, err error) {
	var value uint64
	switch key {
	case "vendid":
		value, err = c.number("a vendor id", 0, 1<<24-1)
		r.vendorID = uint32(value)
	case "devid":
		value, err = c.number("a device id", 0, math.MaxUint16)
		r.deviceID = uint16(value)
	case "sysimgguid":
		value, err = c.number("a GUID", 0, anyGUID)
		r.systemGUID = mad.GUID(value)
	case "width", "speed", "extspeed":
		err = r.defaults.read(key[0], &c)
	default:
		kind, ok := guidKeys[key]
		if !ok {
			return false, nil
		}
		err = r.guidSetting(&r.guids[kind], relative, c)
	}
	r.node = nil
	return true, err
}

func (r *reader) guidSetting(source *guidSource, relative bool, c cursor) error {
	c.take("=")
	value, err := c.number("a GUID", 0, anyGUID)
	if err != nil {
		return err
	}
	if relative {
		source.next = source.base + mad.GUID(value)
	} else {
		source.base, source.next = mad.GUID(value), mad.GUID(value)
	}
	source.stated, r.settingsLine = true, r.number
	r.port0GUID, err = c.portGUID()
	return err
}

// nodeLine reads what follows the keyword in
//
//	Switch 36 "S-0002c903007b78b0"  # "description" enhanced port 0 lid 19 lmc 0
func (r *reader) nodeLine(kind mad.NodeType, c cursor) error {
	count, err := c.number("a count of ports", 1, MaxPorts)
	if err != nil {
		return err
	}
	name, ok := c.quoted()
	if !ok || name == "" {
		return errors.New("expected the node's name in double quotes after its count of ports")
	}
	if earlier := r.byName[name]; earlier != nil {
		return fmt.Errorf("node %s is already on line %d", earlier, earlier.Line)
	}
	if len(r.fabric.Nodes) == maxNodes {
		return fmt.Errorf("more nodes than the limit of %d, the LIDs in a subnet", maxNodes)
	}
	if r.ports += int(count); r.ports > maxAllPorts {
		return fmt.Errorf("more ports than the limit of %d in all", maxAllPorts)
	}
	node := r.fabric.Add(kind, 0, mad.PortNum(count))
	node.Name, node.Description, node.Line = name, name, r.number
	node.VendorID, node.DeviceID, node.SystemGUID = r.vendorID, r.deviceID, r.systemGUID
	if err := r.identify(node); err != nil {
		return err
	}
	r.byName[name], r.byGUID[node.GUID], r.node = node, node, node
	r.vendorID, r.systemGUID, r.port0GUID, r.settingsLine = 0, 0, 0, 0
	clear(r.listed[:])
	if !c.take("#") {
		return nil
	}
	return readNodeComment(node, c)
}

// identify gives the node its GUID: from a setting, from its name, or the next in turn.
func (r *reader) identify(node *Node) error {
	source := &r.guids[node.Type]
	digits, prefixed := strings.CutPrefix(strings.ToUpper(node.Name), spellings[node.Type].prefix)
	inName, err := strconv.ParseUint(digits, 16, 64)
	switch named := prefixed && len(digits) == 16 && err == nil; {
	case named && source.stated && source.next != mad.GUID(inName):
		return fmt.Errorf("node %s contradicts the GUID set before it, %s", node, source.next)
	case named:
		source.next = mad.GUID(inName)
	case !source.stated:
		for r.byGUID[source.next] != nil {
			source.next++
		}
		fallthrough
	default:
		r.unnumbered = append(r.unnumbered, node)
	}
	node.GUID = source.next
	if twin := r.byGUID[node.GUID]; twin != nil {
		return fmt.Errorf("node %s has the GUID of %s on line %d, %s", node, twin, twin.Line, node.GUID)
	}
	source.stated = false
	if node.IsSwitch() {
		source.next++
		node.Ports[0].GUID = node.GUID
		if r.port0GUID != 0 {
			node.Ports[0].GUID = r.port0GUID
		}
	} else {
		source.next += mad.GUID(len(node.Ports))
	}
	return nil
}

var bareDescriptionEnd = regexp.MustCompile(`(^|\s+)((enhanced|base) port 0|lid \d|lmc \d)|$`)

func readNodeComment(node *Node, c cursor) error {
	text, quoted, err := c.description()
	if err != nil {
		return err
	}
	if !quoted {
		end := bareDescriptionEnd.FindStringIndex(c.rest)[0]
		text, c.rest = c.rest[:end], c.rest[end:]
	}
	if quoted || text != "" {
		node.Description = text
	}
	if node.IsSwitch() {
		node.EnhancedPort0 = c.take("enhanced")
		node.Ports[0].LID, node.Ports[0].LMC, err = c.lids()
	}
	return err
}

// lid reads the next "lid N". Both 0 and 65535 mean that none is assigned.
func (c *cursor) lid() (mad.LID, error) {
	if !c.seek("lid") {
		return 0, nil
	}
	value, err := c.number("a LID", 0, math.MaxUint16)
	lid := mad.LID(value)
	if lid == 0 || lid == mad.PermissiveLID {
		return 0, err
	}
	if !lid.IsUnicast() {
		return 0, fmt.Errorf("LID %d is a multicast LID; a port's is at most %d", lid, mad.MaxUnicastLID)
	}
	return lid, nil
}

// lids reads the next "lid N", and an "lmc N" right after it.
func (c *cursor) lids() (mad.LID, uint8, error) {
	lid, err := c.lid()
	if err != nil || !c.take("lmc") {
		return lid, 0, err
	}
	lmc, err := c.number("an LMC", 0, mad.MaxLMC)
	return lid, uint8(lmc), err
}

// portGUID reads "(hex digits)" if it comes next.
func (c *cursor) portGUID() (mad.GUID, error) {
	if !c.take("(") {
		return 0, nil
	}
	guid, err := c.numberInBase(16, "a port GUID", 0, anyGUID)
	if err == nil && !c.take(")") {
		err = fmt.Errorf("expected ) after the port GUID, found %s", excerpt(c.rest))
	}
	return mad.GUID(guid), err
}

// checkPortGUIDs refuses two ports with one GUID, and numbers the ports of ibsim's nodes.
func (r *reader) checkPortGUIDs() error {
	for _, node := range r.unnumbered {
		for i := range node.Endpoints() {
			if port := &node.Endpoints()[i]; port.GUID == 0 {
				port.GUID = node.GUID + mad.GUID(port.Number)
			}
		}
	}
	owners := make(map[mad.GUID]*Port, len(r.fabric.Nodes))
	for _, node := range r.fabric.Nodes {
		for i := range node.Endpoints() {
			port := &node.Endpoints()[i]
			if twin := owners[port.GUID]; twin != nil && port.GUID != 0 {
				return atLine(node.Line, fmt.Errorf("port %s has the GUID of %s on line %d, %s", port, twin, twin.Node.Line, port.GUID))
			}
			owners[port.GUID] = port
		}
	}
	if port := owners[r.originPort]; port != nil && port.Node.GUID == r.originNode {
		r.fabric.Origin = port
	}
	return nil
}

// findOrigin covers an origin port that has no cable, and so no line of its own.
func (r *reader) findOrigin() {
	node := r.byGUID[r.originNode]
	if r.fabric.Origin != nil || node == nil {
		return
	}
	ports := node.Endpoints()
	r.fabric.Origin = &ports[0]
	for i := range ports {
		if ports[i].GUID == 0 {
			ports[i].GUID, r.fabric.Origin = r.originPort, &ports[i]
			return
		}
	}
}
