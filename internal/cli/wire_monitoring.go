package cli

import "github.com/spf13/cobra"

func (a *app) monitoringCommands() []*cobra.Command { return []*cobra.Command{a.scrapeConfigCommand()} }
