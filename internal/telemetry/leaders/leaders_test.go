package leaders

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
)

var scheduler = Target{Component: "scheduler", Lease: types.NamespacedName{Namespace: "kube-system", Name: "kube-scheduler"}}

func follow(t *testing.T, target Target, read ReadLease) *Follower {
	f := NewFollower(func(context.Context) []Target { return []Target{target} })
	var following sync.WaitGroup
	following.Go(func() { _ = f.Follow(t.Context(), read) })
	t.Cleanup(following.Wait)
	synctest.Wait()
	return f
}

// renewing is a holder of an hour's Lease, whose clock is a day behind.
func renewing(period, lifetime time.Duration) ReadLease {
	began := time.Now()
	return func(context.Context, types.NamespacedName) (*coordinationv1.Lease, error) {
		renewed := began.Add(min(time.Since(began), lifetime).Truncate(period) - 24*time.Hour)
		return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			HolderIdentity: ptr.To("other"), LeaseDurationSeconds: ptr.To[int32](3600), RenewTime: ptr.To(metav1.NewMicroTime(renewed)),
		}}, nil
	}
}

func TestAHolderIsStalledAfterMissingItsOwnRenewals(t *testing.T) {
	const lifetime = 10 * time.Minute
	for period, noticedWithin := range map[time.Duration]time.Duration{2 * time.Second: 21 * time.Second, time.Minute: 4 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			f := follow(t, scheduler, renewing(period, lifetime))
			if leader := f.Leaders(nil, time.Now())[0]; leader.State != Elsewhere || leader.RenewalSeen {
				t.Errorf("period %s, at first: %+v", period, leader)
			}
			time.Sleep(2 * time.Minute)
			for range 8 * 60 {
				time.Sleep(time.Second)
				if leader := f.Leaders(nil, time.Now())[0]; leader.State != Elsewhere || !leader.RenewalSeen {
					t.Fatalf("period %s, alive: %+v", period, leader)
				}
			}
			time.Sleep(noticedWithin)
			if leader := f.Leaders(nil, time.Now())[0]; leader.State != Stalled || !f.Observations()[0].Held() {
				t.Errorf("period %s, dead: %+v", period, leader)
			}
			time.Sleep(time.Hour)
			if f.Observations()[0].Held() {
				t.Error("the Lease is held after it has expired")
			}
		})
	}
}

func TestALeaseOnRequestCostsNothingWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		target, holder := scheduler, renewing(time.Second, time.Hour)
		target.OnRequest = true
		f := follow(t, target, func(ctx context.Context, name types.NamespacedName) (*coordinationv1.Lease, error) {
			reads.Add(1)
			return holder(ctx, name)
		})
		asked := time.Now()
		time.Sleep(time.Minute)
		f.Refresh(t.Context())
		if leader := f.Leaders(nil, asked)[0]; reads.Load() != 1 || leader.RenewTime.IsZero() {
			t.Errorf("after %d reads: %+v", reads.Load(), leader)
		}
		if leader := f.Leaders(nil, time.Now())[0]; !leader.RenewTime.IsZero() {
			t.Errorf("an old reading passes for a fresh one: %+v", leader)
		}
	})
}

func TestAHangingServerDelaysNoReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := follow(t, scheduler, func(ctx context.Context, _ types.NamespacedName) (*coordinationv1.Lease, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		asked := time.Now()
		f.Refresh(t.Context())
		standby := supervisor.Status{Name: "scheduler", State: supervisor.Standby, Lease: &supervisor.Lease{Holder: "other"}}
		if all := f.Leaders([]supervisor.Status{standby}, asked); time.Since(asked) > refreshTimeout || len(all) != 1 || all[0].State != Unknown {
			t.Errorf("after %s: %+v", time.Since(asked), all)
		}
	})
}
