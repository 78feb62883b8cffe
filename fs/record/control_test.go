package record

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"madfs/verbs"
	"madfs/verbs/mad"
)

var controls = map[string]Control{
	"# nothing\r\n":            {},
	"Timeout=200 RETRIES=0x5":  {Verb: ControlSet, Settings: Settings{Patience: Patience{200 * time.Millisecond, 5}}},
	"follow=yes":               {Verb: ControlSet, Settings: Settings{usual, true}},
	"cancel ALL":               {Verb: ControlCancelAll},
	"cancel a ID=all 2,3, 4\n": {Verb: ControlCancel, IDs: []string{"a", "all", "2", "3", "4"}},
	"unlisten":                 {Verb: ControlUnlistenAll},
	"listen class=sa":          {Verb: ControlListen, Filter: verbs.Filter{Class: 3, Version: 2, Methods: mad.Methods(1, 2)}},
	"unlisten class=0x32 oui=0x1405 version=3 methods=TRAP,0x20": {
		Verb: ControlUnlisten, Filter: verbs.Filter{Class: 0x32, OUI: 0x1405, Version: 3, Methods: mad.Methods(5, 0x20)},
	},
}

func TestControls(t *testing.T) {
	for line, want := range controls {
		if got, err := ParseControl(line, Settings{Patience: usual}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v; want %+v", line, got, err, want)
		}
	}
	for line, want := range map[string]string{
		"timeuot=1": "did you mean timeout?", "timeout 1s": "write timeout=VALUE", "follow=maybe": "neither on nor off",
		"get NodeInfo": "write it to send", "cancel": "needs a request's id", "cancel *": "is not an id", "listen": "class= is missing",
		"listen class=9 methods=0x81": "is a response", "listen class=9 metods=get": "did you mean methods?",
	} {
		if _, err := ParseControl(line, Settings{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", line, err, want)
		}
	}
}

func checkWrittenBack(t fataler, settings Settings, listening ...verbs.Filter) {
	var gotSettings Settings
	var gotListening []verbs.Filter
	text := string(AppendSettings(nil, settings, listening))
	for line := range strings.Lines(text) {
		control, err := ParseControl(line, gotSettings)
		switch {
		case err != nil:
			t.Fatalf("%q: %v", line, err)
		case control.Verb == ControlListen:
			gotListening = append(gotListening, control.Filter)
		default:
			gotSettings = control.Settings
		}
	}
	if gotSettings != settings || !reflect.DeepEqual(gotListening, listening) {
		t.Fatalf("%q is read back as %+v and %+v", text, gotSettings, gotListening)
	}
}

func TestSettingsCanBeWrittenBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		filter := verbs.Filter{
			Class: mad.Class(rapid.ByteMin(1).Draw(t, "class")), Version: mad.Version(rapid.Byte().Draw(t, "version")),
			Methods: mad.Methods(mad.MethodGet),
		}
		if method := mad.Method(rapid.ByteRange(1, 127).Draw(t, "method")); !method.IsResponse() {
			filter.Methods = mad.Methods(mad.MethodSet, method)
		}
		if filter.Class.HasOUI() {
			filter.OUI = mad.OUI(rapid.Uint32Max(1<<24-1).Draw(t, "oui"))
		}
		checkWrittenBack(t, Settings{Follow: rapid.Bool().Draw(t, "follow"), Patience: Patience{
			time.Duration(rapid.Int64Range(0, int64(maxTimeout)).Draw(t, "timeout")), rapid.Uint16Max(maxRetries).Draw(t, "retries"),
		}}, filter)
	})
}

func FuzzControl(f *testing.F) {
	for line := range controls {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		switch control, err := ParseControl(line, Settings{Patience: usual}); {
		case err != nil:
		case control.Verb == ControlSet:
			checkWrittenBack(t, control.Settings)
		case control.Verb == ControlListen && (control.Filter.Class.HasOUI() || control.Filter.OUI == 0):
			checkWrittenBack(t, Settings{}, control.Filter)
		}
	})
}
