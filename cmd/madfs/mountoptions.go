package main

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// genericOptions are those that mount and fstab pass to every filesystem.
var genericOptions = []string{
	"", "rw", "defaults", "auto", "noauto", "nofail", "-netdev", "user", "users", "nouser", "dev", "nodev",
	"suid", "nosuid", "exec", "noexec", "atime", "noatime", "relatime", "async", "comment",
}

// applyMountOptions sets the flags that the lists given with -o name.
func applyMountOptions(flags *pflag.FlagSet, lists []string) error {
	for option := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		name, value, hasValue := strings.Cut(option, "=")
		if name = strings.ReplaceAll(name, "_", "-"); name == "ro" {
			name = "read-only"
		}
		if slices.Contains(genericOptions, name) || strings.HasPrefix(name, "x-") {
			continue
		}
		flag := flags.Lookup(name)
		if flag == nil {
			return unknownFlag(flags, "unknown mount option "+name, name)
		} else if !hasValue {
			value = flag.NoOptDefVal
		}
		if err := flags.Set(name, value); err != nil {
			return usageError(err.Error())
		}
	}
	return nil
}
