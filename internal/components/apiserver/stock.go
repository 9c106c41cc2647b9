package apiserver

import (
	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/kube/rbac"
	gpuadmission "github.com/master/master/internal/scheduling/gpu/admission"
	"github.com/master/master/internal/upstream/flags"
)

// KubeletGrant returns the rights that a stock API server needs to call kubelets.
func KubeletGrant() rbac.Grant { return kubeletGrant }

// stock describes a kube-apiserver with this one's flags, and certificates of its own.
func (s *instance) stock(request builtin.StockRequest) (stock builtin.Stock, err error) {
	stock = builtin.Stock{Program: "kube-apiserver", Lost: []string{
		"the refusal of writes from a superseded term",
		"the components' rights without RBAC objects, and their Leases' exemption from admission",
		"true ComponentStatuses",
	}}
	if s.Scheduler.SharedGPU {
		stock.Lost = append(stock.Lost, "the admission of pods that share GPUs; take "+gpuadmission.Name+" out of the flags if you have named it")
	}
	issued := map[string]string{}
	for _, leaf := range certificates(s.Hosts) {
		issued[s.pki.LeafFile(leaf.Name)] = request.Issue(leaf)
	}
	stock.Flags, err = flags.MoveFiles(s.flags().Without(request.Replaced...), func(path string) (string, error) {
		if own, found := issued[path]; found {
			return own, nil
		}
		return request.Files.Copy(path)
	})
	return stock, err
}
