package cli

import (
	"github.com/spf13/cobra"

	"github.com/master/master/pkg/config"
)

func (a *app) storageCommands() []*cobra.Command {
	return []*cobra.Command{a.certsCommand(), a.snapshotCommand(), a.memberCommand()}
}

func (f *configFlags) addStorageFlags() {
	f.path("join", "etcd.joinFile", "on the first start, join the cluster whose \"master member invite\" wrote this `file`",
		func(c *config.Config) *config.Path { return &c.Etcd.JoinFile })
	bind(f, f.set.IntVar, "peer-port", "etcd.peerPort", "the `port` between several masters (default 2380, or one derived from another --secure-port)",
		func(c *config.Config) *int { return &c.Etcd.PeerPort })
}
