package mad

import (
	"cmp"
	"fmt"
	"slices"
)

// SetStyle says how a Set of an attribute is put together.
type SetStyle uint8

// The styles of Set.
const (
	SetByReading      SetStyle = iota // read, [Attribute.Neutralise], change, write
	SetClearsCounters                 // no read; see [Attribute.SelectCounter]
	SetByComponents                   // the fields given make the SA's component mask
	SetAsGiven                        // no read; fields not given are zero
)

// Attribute describes one kind of payload. Callers must not change it.
type Attribute struct {
	Name     string   // as in the specification
	Aliases  []string // infiniband-diags' names
	Class    Class    // ClassSubn for SMPs; 0 if a request must name the class
	ID       AttrID
	Size     int // of the payload, in bytes
	Methods  MethodMask
	SetStyle SetStyle
	ToSM     bool     // goes to the SM unless told otherwise
	Fields   []*Field // in wire order, less reserved ones

	anyClass bool    // its ID means the same in every class
	places   []place // where its selectors go
	byName   index[*Field]
	secrets  []*Field
}

type attributeKey struct {
	class Class
	id    AttrID
}

// The table. Each class's file adds to it with define.
var (
	attributes       []*Attribute
	attributesByName = index[*Attribute]{}
	attributesByID   = map[attributeKey]*Attribute{}
)

func init() {
	slices.SortStableFunc(attributes, func(a, b *Attribute) int {
		return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.ID, b.ID))
	})
}

// Attributes lists the table by class and ID. Callers must not change it.
func Attributes() []*Attribute { return attributes }

// AttributeNamed finds an attribute by its name or an alias, ignoring letter
// case and underscores. It returns nil if there is none.
func AttributeNamed(name string) *Attribute {
	a, _ := attributesByName.find(name)
	return a
}

// Find returns the attribute that a MAD of the class carries, or nil if it is unknown.
func Find(class Class, id AttrID) *Attribute {
	if class == ClassSubnDirected {
		class = ClassSubn
	}
	if a := attributesByID[attributeKey{class, id}]; a != nil {
		return a
	}
	return attributesByID[attributeKey{0, id}]
}

// Field finds a field by its name or an alias, ignoring letter case and
// underscores. It returns nil if there is none.
func (a *Attribute) Field(name string) *Field {
	f, _ := a.byName.find(name)
	return f
}

// MustField is Field for a name written in the program: it panics if there is none.
func (a *Attribute) MustField(name string) *Field {
	f := a.Field(name)
	if f == nil {
		panic(fmt.Sprintf("mad: %s has no field %s", a.Name, name))
	}
	return f
}

func (a *Attribute) String() string { return a.Name }
