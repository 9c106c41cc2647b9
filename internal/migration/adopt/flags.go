package adopt

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

// omission is a flag that is not carried over.
type omission struct {
	pod    *staticPod
	arg    config.Arg
	reason string
}

// leaveOut leaves out those of the flags that the pod has.
func (p *Plan) leaveOut(pod *staticPod, reason string, flags ...string) {
	for _, arg := range pod.args.Only(flags...) {
		p.leaveOutArg(pod, arg, reason)
	}
}

func (p *Plan) leaveOutArg(pod *staticPod, arg config.Arg, reason string) {
	p.leftOut = append(p.leftOut, omission{pod, arg, reason})
	pod.args = slices.DeleteFunc(slices.Clone(pod.args), func(other config.Arg) bool { return other == arg })
}

// convertFlags carries over the remaining flags, and produces the configuration file.
func (p *Plan) convertFlags(ctx context.Context) error {
	for _, pod := range []*staticPod{p.pods.apiserver, p.pods.controllers, p.pods.scheduler} {
		p.leaveOutOldGates(pod)
	}
	bare := *p.config
	for {
		p.fillArgs(nil)
		err := p.Validate(p.config)
		if err == nil {
			break
		}
		if !p.leaveOutUnsupported(err.Error()) {
			return fmt.Errorf("kubeadm's flags cannot be carried over:\n%w\nCorrect the flag in its manifest, or the file that it names, and run this again", err)
		}
	}
	if p.keys.encryption != nil {
		p.noteMountedPaths(p.pods.apiserver, p.pods.apiserver.value("encryption-provider-config"), p.store().EncryptionConfig())
		p.leaveOut(p.pods.apiserver, reasonCopied, "encryption-provider-config")
	}
	// This follows validation, which sets the feature gates that configuring a component needs.
	defaults, err := p.defaults(ctx, &bare)
	if err != nil {
		return err
	}
	p.fillArgs(defaults)
	// The cluster's ranges are written even where they are master's defaults, because its data depends on them.
	explicit := []string{"serviceCIDRs"}
	if p.config.Origin("podCIDRs") != config.OriginDefault {
		explicit = append(explicit, "podCIDRs")
	}
	p.text, err = configfile.Marshal(p.config, "Written by `master adopt`, from kubeadm's files.", explicit...)
	return err
}

// defaults returns, by component, the flags that master sets for a configuration without args.
func (p *Plan) defaults(ctx context.Context, bare *config.Config) (map[string]config.Args, error) {
	list, err := p.Resolve(bare)
	defaults := map[string]config.Args{}
	for _, c := range list {
		plan, _ := c.TryConfigure(ctx) // without a component's defaults, all of its flags are written
		defaults[c.Name] = plan.Settings
	}
	return defaults, err
}

// fillArgs gives each component its program's flags, except those that only repeat a default.
func (p *Plan) fillArgs(defaults map[string]config.Args) {
	fill := func(args *config.Args, pod *staticPod, component string) {
		if pod == nil {
			return
		}
		*args = slices.DeleteFunc(slices.Clone(pod.args), func(arg config.Arg) bool {
			return slices.EqualFunc(pod.args.Only(arg.Name), defaults[component].Only(arg.Name), func(a, b config.Arg) bool { return a.Value == b.Value })
		})
	}
	fill(&p.config.Etcd.Args, p.pods.etcd, etcd.Name)
	fill(&p.config.APIServer.Args, p.pods.apiserver, apiserver.Name)
	fill(&p.config.Controllers.Args, p.pods.controllers, controllers.Name)
	fill(&p.config.Scheduler.Args, p.pods.scheduler, scheduler.Name)
}

// leaveOutOldGates leaves out the feature gates that this version has removed or locked.
func (p *Plan) leaveOutOldGates(pod *staticPod) {
	var kept []string
	for _, gate := range pod.list("feature-gates") {
		arg := config.Arg{Name: "feature-gates", Value: strings.TrimPrefix(gate, "kube:"), Origin: pod.file}
		// An emulated version decides which gates exist.
		if err := globals.Check(append(pod.args.Only("emulated-version"), arg)); err != nil {
			p.leftOut = append(p.leftOut, omission{pod, arg, strings.TrimPrefix(err.Error(), arg.Origin+": ")})
		} else {
			kept = append(kept, gate)
		}
	}
	if pod.args = pod.args.Without("feature-gates"); len(kept) > 0 {
		pod.set("feature-gates", strings.Join(kept, ","))
	}
}

// leaveOutUnsupported leaves out the flags that a validation error calls unknown or not for
// master, and reports whether there were any. Other mistakes refuse the adoption, because
// a cluster that silently lost its audit policy or its authorizer would not be the same.
func (p *Plan) leaveOutUnsupported(message string) bool {
	before := len(p.leftOut)
	for line := range strings.Lines(message) {
		for _, pod := range p.pods.all() {
			for _, arg := range pod.args {
				if _, reason, found := strings.Cut(line, arg.Origin+": --"+arg.Name+" cannot be set: "); found {
					p.leaveOut(pod, strings.TrimSuffix(strings.TrimSpace(reason), "; remove the flag"), arg.Name)
				} else if strings.Contains(line, arg.Origin+": unknown flag") {
					p.leaveOut(pod, "this version of the program has no such flag", arg.Name)
				}
			}
		}
	}
	return len(p.leftOut) > before
}
