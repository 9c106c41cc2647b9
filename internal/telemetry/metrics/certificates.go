package metrics

import (
	"regexp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/master/master/internal/pki"
)

var expiryDesc = prometheus.NewDesc("master_certificate_expiry_timestamp_seconds",
	"When a certificate expires, in seconds since 1970.", []string{"kind", "name"}, nil)

// unnamed matches the record of a credential that is never renewed, such as a user's.
// These records are skipped because their number is unbounded and many are meant to
// expire.
var unnamed = regexp.MustCompile(`^\d{8}-[0-9a-f]+$`)

// Certificates reports the expiry of the certificates in a store.
type Certificates pki.Store

// Describe implements prometheus.Collector.
func (Certificates) Describe(out chan<- *prometheus.Desc) { out <- expiryDesc }

// Collect implements prometheus.Collector.
func (store Certificates) Collect(out chan<- prometheus.Metric) {
	certificates, err := pki.Store(store).Certificates()
	if err != nil {
		out <- prometheus.NewInvalidMetric(expiryDesc, err)
	}
	for _, cert := range certificates {
		// A file's name need not be a valid label value.
		series, err := prometheus.NewConstMetric(expiryDesc, prometheus.GaugeValue, float64(cert.NotAfter.Unix()), string(cert.Kind), cert.Name)
		if err == nil && !unnamed.MatchString(cert.Name) {
			out <- series
		}
	}
}
