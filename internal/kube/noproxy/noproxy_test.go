package noproxy

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"testing"

	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/rest"
)

func setProxy(t *testing.T, proxy string) {
	for name, value := range map[string]string{"HTTPS_PROXY": proxy, "https_proxy": "", "HTTP_PROXY": "", "http_proxy": "", "NO_PROXY": "", "no_proxy": "mine.example"} {
		t.Setenv(name, value)
	}
}

func TestExempt(t *testing.T) {
	setProxy(t, "http://proxy.example")
	outside := []netip.Addr{netip.MustParseAddr("203.0.113.9"), netip.MustParseAddr("2001:db8::9"), netip.MustParseAddr("10.96.0.9")}
	undo := Exempt(Cluster{Inside: []string{".svc", "10.96.0.0/12", Entry("https://api.example")}, Outside: outside})
	for host, want := range map[string]struct{ byDefault, asWebhook bool }{
		"mine.example": {}, "hook.shop.svc:443": {}, "api.example": {}, "10.96.0.9": {},
		"203.0.113.8": {false, true}, "203.0.113.10": {false, true}, "[2001:db8::8]:443": {false, true},
		"203.0.113.9": {true, true}, "[2001:db8::9]:443": {true, true}, "issuer.example": {true, true}, "api.example:8443": {true, true},
	} {
		proxy, _ := httpproxy.FromEnvironment().ProxyFunc()(&url.URL{Scheme: "https", Host: host})
		var webhook rest.Config
		if Outside(&webhook, host); (proxy != nil) != want.byDefault || (webhook.Proxy != nil) != want.asWebhook {
			t.Errorf("%s is proxied by default: %t, and as a webhook: %t; want %+v", host, proxy != nil, webhook.Proxy != nil, want)
		}
	}
	if slices.Contains(UserEnviron(), "NO_PROXY="+os.Getenv("NO_PROXY")) {
		t.Error("a user's command gets the exemptions")
	}
	if undo(); os.Getenv("NO_PROXY") != "" {
		t.Errorf("NO_PROXY is left at %s", os.Getenv("NO_PROXY"))
	}
}

func TestNothingChangesWithoutAProxy(t *testing.T) {
	setProxy(t, "")
	defer Exempt(Cluster{Inside: []string{".svc"}})()
	client := &rest.Config{Host: "https://api.example"}
	if Direct(client); client.Proxy != nil || os.Getenv("NO_PROXY") != "" {
		t.Errorf("the client has a proxy function: %t; NO_PROXY is %q", client.Proxy != nil, os.Getenv("NO_PROXY"))
	}
}

func TestDirectKeepsAnExplicitProxy(t *testing.T) {
	setProxy(t, "http://proxy.example")
	explicit := &url.URL{Host: "explicit.example"}
	for want, client := range map[*url.URL]*rest.Config{nil: {Host: "https://api.example"}, explicit: {Host: "https://api.example", Proxy: http.ProxyURL(explicit)}} {
		Direct(client)
		if got, _ := client.Proxy(nil); got != want {
			t.Errorf("the proxy is %v, want %v", got, want)
		}
	}
}
