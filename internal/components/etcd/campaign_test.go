package etcd

import (
	"context"
	"sync"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

func TestMemberCampaignsOnlyAfterItHasAppliedItsLog(t *testing.T) {
	core, logged := observer.New(zapcore.DebugLevel)
	applying := make(chan struct{})
	letApply := sync.OnceFunc(func() { close(applying) })
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ListenPeerUrls, cfg.ListenClientUrls = t.TempDir(), nil, nil
	cfg.TickMs, cfg.ElectionMs = 10_000, 50_000
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(core, zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Message == "Applying entries" {
			<-applying
		}
		return nil
	})))
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	defer letApply()
	campaigns := func() int { return logged.FilterMessageSnippet("received MsgTimeoutNow").Len() }

	ctx, cancel := context.WithTimeout(t.Context(), 20*campaignRetry)
	defer cancel()
	if electItself(ctx, etcd.Server); campaigns() > 0 {
		t.Error("the member was told to campaign while it applied its log")
	}
	letApply()
	if electItself(t.Context(), etcd.Server); campaigns() == 0 || etcd.Server.Lead() == 0 {
		t.Errorf("after %d campaigns, the leader is %d", campaigns(), etcd.Server.Lead())
	}
}
