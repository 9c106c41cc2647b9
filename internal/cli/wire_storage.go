package cli

import "github.com/spf13/cobra"

func (a *app) storageCommands() []*cobra.Command { return nil }

func (f *configFlags) addStorageFlags() {}
