package simnodes

import (
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// podRange is reserved (RFC 1112), so a simulated pod's address cannot collide
// with a real one. It is large enough for any cluster.
var podRange = netip.MustParsePrefix("240.0.0.0/8")

// podIPs gives each simulated pod an address of its own, so that Services get endpoints.
type podIPs struct {
	mu    sync.Mutex
	byPod map[cache.ObjectName]netip.Addr
	used  map[netip.Addr]bool
	last  netip.Addr
}

// adopt starts from the addresses that pods have already.
func (p *podIPs) adopt(pods []*corev1.Pod) {
	p.byPod, p.used, p.last = map[cache.ObjectName]netip.Addr{}, map[netip.Addr]bool{}, podRange.Addr()
	for _, pod := range pods {
		if ip, err := netip.ParseAddr(pod.Status.PodIP); err == nil && podRange.Contains(ip) {
			p.byPod[cache.MetaObjectToName(pod)], p.used[ip] = ip, true
		}
	}
}

func (p *podIPs) assign(pod cache.ObjectName) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.byPod[pod].IsValid() {
		if p.last = p.last.Next(); !podRange.Contains(p.last) {
			p.last = podRange.Addr().Next()
		}
		if !p.used[p.last] {
			p.byPod[pod], p.used[p.last] = p.last, true
		}
	}
	return p.byPod[pod].String()
}

func (p *podIPs) release(pod cache.ObjectName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.used, p.byPod[pod])
	delete(p.byPod, pod)
}
