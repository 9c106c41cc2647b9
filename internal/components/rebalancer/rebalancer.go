// Package rebalancer is the component that moves pods to where the scheduler
// would now put them. It evicts a pod only when the scheduler's own plugins name
// a better node for it, so that the pod does not land where it was.
package rebalancer

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/components/rebalancer/policy"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/collectors"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "rebalancer"

// Options configure the rebalancer.
type Options struct {
	config.Rebalancer
	Origins configfile.Origins
	// Scheduler and Plugins configure the scheduler whose decisions the rebalancer predicts.
	Scheduler config.Scheduler
	Plugins   frameworkruntime.Registry
}

func (o Options) settings(schedulerFile config.Arg) config.Args {
	return slices.Concat(o.Origins.ClientArgs("rebalancer", o.Client), config.Args{
		o.Origins.Arg("policy-file", string(o.PolicyFile), "rebalancer.policyFile"),
		o.Origins.Arg("settle-time", o.SettleTime.String(), "rebalancer.settleTime"),
		o.Origins.Arg("interval", o.Interval.String(), "rebalancer.interval"),
		o.Origins.Arg("margin", strconv.Itoa(o.Margin), "rebalancer.margin"),
		o.Origins.Arg("dry-run", strconv.FormatBool(o.DryRun), "rebalancer.dryRun"),
		{Name: "scheduler-config", Value: schedulerFile.Value, Origin: cmp.Or(schedulerFile.Origin, config.OriginDefault)},
	}, profiles.SharedGPUArg(o.Scheduler, o.Origins))
}

// New returns the component.
func New(o Options) component.Component {
	read := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
	}
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			// The scheduler's plugins read all of these resources except DaemonSets.
			read(corev1.GroupName, "nodes", "pods", "namespaces", "services", "replicationcontrollers", "persistentvolumes", "persistentvolumeclaims"),
			read(corev1.GroupName, "resourcequotas"), // for the shared GPU plugin
			read(appsv1.GroupName, "replicasets", "statefulsets", "daemonsets"),
			read(storagev1.GroupName, "storageclasses", "csinodes", "csidrivers", "csistoragecapacities", "volumeattachments"),
			read(resourcev1.GroupName, "deviceclasses", "resourceclaims", "resourceslices", "devicetaintrules"),
			rbac.Rule(corev1.GroupName, "events", "create", "patch"),
			rbac.Rule(corev1.GroupName, "pods/eviction", "create"),
		},
		Configure: o.configure,
	}
}

// configured is a rebalancer with its files read.
type configured struct {
	Options
	policy   policy.Policy
	profiles *configv1.KubeSchedulerConfiguration
}

func (o Options) configure() (plan component.Plan, err error) {
	c := &configured{Options: o, policy: policy.Default()}
	schedulerFile, _ := profiles.FileArg(o.Scheduler, o.Origins).Override(o.Scheduler.Args).Last("config")
	plan = component.Plan{Settings: o.settings(schedulerFile), Run: c.run}
	if err := userfile.CheckInputs(string(o.PolicyFile), schedulerFile.Value); err != nil {
		return plan, err
	}
	if o.PolicyFile != "" {
		plan.Files = append(plan.Files, string(o.PolicyFile))
		if c.policy, err = policy.ReadFile(string(o.PolicyFile)); err != nil {
			return plan, err
		}
	}
	if schedulerFile.Value != "" {
		plan.Files = append(plan.Files, schedulerFile.Value)
	}
	if c.profiles, err = profiles.ReadFile(schedulerFile.Value); err == nil && o.Scheduler.SharedGPU {
		err = profiles.EnableSharedGPU(c.profiles)
	}
	return plan, err
}

func (c *configured) run(ctx context.Context, attempt component.Attempt) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	informerName, releaseName, err := collectors.NameInformers("master-" + Name)
	if err != nil {
		return err
	}
	defer releaseName()
	ctx, cancel := context.WithCancel(ctx)
	informers := scheduler.NewInformerFactory(client, 0, informerName)
	defer informers.Shutdown()
	defer cancel()

	plugins, allocator := c.Plugins, gpu.NewAllocator()
	if c.Scheduler.SharedGPU {
		plugins = profiles.WithSharedGPU(plugins, allocator)
	}
	model, err := newModel(ctx, c.profiles, plugins, attempt.ClientConfig(), client, informers)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	defer model.close()
	cluster, err := newCluster(informers)
	if err != nil {
		return err
	}
	informers.Start(ctx.Done())
	informers.WaitForCacheSyncWithContext(ctx)

	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		events := record.NewBroadcaster(record.WithContext(ctx))
		defer events.Shutdown()
		events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.CoreV1().Events("")})
		arrivals, err := watchArrivals(ctx, cluster, c.SettleTime)
		if err != nil {
			return err
		}
		l := &loop{
			Rebalancer: c.Rebalancer, client: client, cluster: cluster, arrivals: arrivals,
			judge:  judge{model: model, policy: c.policy, margin: int64(c.Margin)},
			report: newReport(events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "master-" + Name})),
			moves:  newMoves(), nextInterval: time.Now().Add(c.Interval),
			sharedGPU: c.Scheduler.SharedGPU, mayHaveGPUQuota: allocator.MayHaveQuota,
		}
		work := func(ctx context.Context) error {
			ready()
			return l.run(ctx)
		}
		if c.Scheduler.SharedGPU {
			return allocator.Run(ctx, client, work)
		}
		return work(ctx)
	})
}
