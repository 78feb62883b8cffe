package verbs_test

import (
	"testing"

	"madfs/verbs"
	"madfs/verbs/mad"
)

func TestValidateKeepsLinuxsLimits(t *testing.T) {
	for filter, valid := range map[verbs.Filter]bool{
		{Class: mad.ClassSubnDirected, Version: 0x82}: true,
		{Class: mad.ClassVendorLast, OUI: 0xffffff}:   true,
		{}:                                          false,
		{Class: mad.ClassVendorLast + 1}:            false,
		{Class: mad.ClassPerf, Version: 0x83}:       false,
		{Class: mad.ClassPerf, OUI: 1}:              false,
		{Class: mad.ClassVendorFirst}:               false,
		{Class: mad.ClassVendorFirst, OUI: 1 << 24}: false,
	} {
		if err := filter.Validate(); (err == nil) != valid {
			t.Errorf("%+v: got %v", filter, err)
		}
	}
}

func TestWithoutTakesOnlyWhatBothSelect(t *testing.T) {
	filter := verbs.Filter{Class: 0x32, Version: 1, OUI: 1, Methods: mad.Methods(mad.MethodGet, mad.MethodSet, 0x7f)}
	other := filter
	other.Methods = mad.Methods(mad.MethodSet, mad.MethodSend, 0x7f)
	if left := filter.Without(other).Methods; left != mad.Methods(mad.MethodGet) {
		t.Errorf("%s is left, want get", left)
	}
	for _, unrelated := range []verbs.Filter{
		{Class: 0x33, Version: 1, OUI: 1}, {Class: 0x32, Version: 2, OUI: 1}, {Class: 0x32, Version: 1, OUI: 2},
	} {
		if unrelated.Methods = filter.Methods; filter.Without(unrelated) != filter {
			t.Errorf("%+v took methods from %+v", unrelated, filter)
		}
	}
}
