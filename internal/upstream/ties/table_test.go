package ties

// tie is upstream code that our files repeat, or whose steps they rely on.
type tie struct {
	why string
	// ours lists the files to reread when the upstream code changes.
	ours     []string
	upstream names
}

// names lists functions, methods (as Type.Method) and variables by import path.
type names map[string][]string

// imports, in place of a name, stands for the imports of the package.
const imports = "(imports)"

const (
	cmd       = "k8s.io/kubernetes/cmd/"
	scheduler = "k8s.io/kubernetes/pkg/scheduler"
)

var ties = []tie{
	{
		why:  "We try the work of two post-start hooks once before their first sleep, and add the hooks under their own names.",
		ours: []string{"internal/components/apiserver/bootstrap.go"},
		upstream: names{
			"k8s.io/kubernetes/pkg/registry/rbac/rest":       {"RESTStorageProvider.PostStartHook", "PolicyData.EnsureRBACPolicy", "ensureRBACPolicy"},
			"k8s.io/kubernetes/pkg/registry/scheduling/rest": {"RESTStorageProvider.PostStartHook", "AddSystemPriorityClasses"},
			"k8s.io/apiserver/pkg/server":                    {"GenericAPIServer.AddPostStartHook"},
		},
	},

	{
		why:  "We apply the process-wide settings that each stock program applies before it runs.",
		ours: []string{"internal/upstream/globals/globals.go"},
		upstream: names{
			cmd + "kube-apiserver":              {imports, "main"},
			cmd + "kube-apiserver/app":          {"init", "NewAPIServerCommand"},
			cmd + "kube-controller-manager":     {imports, "main"},
			cmd + "kube-controller-manager/app": {"init", "NewControllerManagerCommand"},
			cmd + "kube-scheduler":              {imports, "main"},
			cmd + "kube-scheduler/app":          {"init", "NewSchedulerCommand", "runCommand"},
		},
	},

	{
		why: "We load beforehand what upstream loads while it starts, and must refuse nothing that upstream accepts.",
		ours: []string{
			"internal/components/apiserver/loaders.go", "internal/components/apiserver/loadadmission.go",
			"internal/components/etcd/loaders.go", "pkg/controllers/loaders.go",
		},
		upstream: names{
			"k8s.io/apiserver/pkg/server/options": {"SecureServingOptions.ApplyTo", "AdmissionOptions.enabledPluginNames", "AuditOptions.ApplyTo"},
			"k8s.io/apiserver/pkg/admission":      {"Plugins.InitPlugin", "ReadAdmissionConfiguration"},
			"go.etcd.io/etcd/server/v3/embed":     {"parseCompactionRetention", "configureClientListeners"},
			cmd + "kube-controller-manager/app":   {"setNodeCIDRMaskSizes"},
		},
	},

	{
		why:      "We build kubectl's command as upstream does, and add a wrapper of its client configuration.",
		ours:     []string{"internal/cli/kubectl.go"},
		upstream: names{"k8s.io/kubectl/pkg/cmd": {"NewDefaultKubectlCommand", "defaultConfigFlags"}},
	},

	// The API server.
	{
		why:  "We take the steps of kube-apiserver's command and of app.Run, and change the configuration between them.",
		ours: []string{"internal/components/apiserver/apiserver.go"},
		upstream: names{
			cmd + "kube-apiserver/app": {"NewAPIServerCommand", "Run", "NewConfig", "Config.Complete", "CreateServerChain"},
		},
	},
	{
		why:  "We take the steps of app.NewConfig, count each store's objects, and release what a server that never ran has started.",
		ours: []string{"internal/components/apiserver/assembly.go", "internal/components/apiserver/stores.go"},
		upstream: names{
			cmd + "kube-apiserver/app":                       {"NewConfig"},
			"k8s.io/apiserver/pkg/server":                    {"preparedGenericAPIServer.RunWithContext"},
			"k8s.io/apiserver/pkg/registry/generic/registry": {"Store.CompleteWithOptions", "Store.startObservingCount"},
		},
	},
	{
		why:  "We end the goroutine that updates a dropped queue's metrics, which must hold no lock afterwards.",
		ours: []string{"internal/upstream/collectors/queues.go"},
		upstream: names{
			"k8s.io/client-go/util/workqueue": {"newQueue", "Typed.updateUnfinishedWork", "Typed.updateUnfinishedWorkLoop", "defaultQueueMetrics.updateUnfinishedWork"},
		},
	},
	{
		why:  "We install the OpenAPI routes on first use instead of in PrepareRun, and rely on how the aggregator polls them.",
		ours: []string{"internal/components/apiserver/openapi.go"},
		upstream: names{
			"k8s.io/apiserver/pkg/server":                                 {"GenericAPIServer.PrepareRun"},
			"k8s.io/apiserver/pkg/server/routes":                          {"OpenAPI.InstallV2", "OpenAPI.InstallV3"},
			"k8s.io/kube-aggregator/pkg/apiserver":                        {"APIAggregator.PrepareRun"},
			"k8s.io/kube-openapi/pkg/builder3":                            {"newOpenAPI"},
			"k8s.io/kube-openapi/pkg/handler3":                            {"OpenAPIService.HandleDiscovery", "OpenAPIService.HandleGroupVersion"},
			"k8s.io/kube-aggregator/pkg/controllers/openapiv3":            {"AggregationController.processNextWorkItem"},
			"k8s.io/kube-aggregator/pkg/controllers/openapiv3/aggregator": {"BuildAndRegisterAggregator", "specProxier.UpdateAPIServiceSpec", "specProxier.updateAPIServiceSpecLocked"},
		},
	},
	{
		why:  "We give each store an etcd client that shares one connection, and has no endpoints or connection of its own.",
		ours: []string{"internal/upstream/etcdclient/share.go"},
		upstream: names{
			"k8s.io/apiserver/pkg/storage/storagebackend/factory": {"newETCD3Client", "newETCD3Storage", "startCompactorOnce"},
			"k8s.io/apiserver/pkg/storage/etcd3":                  {"New"},
			"go.etcd.io/etcd/client/v3":                           {"Client.Close"},
		},
	},
	{
		why:  "We hide from PodTopologySpread the pods that it would not count, and know a node's pods by its generation.",
		ours: []string{"internal/scheduling/spread/plugin.go", "internal/scheduling/spread/index.go"},
		upstream: names{
			scheduler + "/framework/plugins/podtopologyspread": {
				"New", "PodTopologySpread.PreScore", "PodTopologySpread.Score", "PodTopologySpread.initPreScoreState", "PodTopologySpread.buildDefaultConstraints",
				"countPodsMatchSelector", "systemDefaultConstraints",
			},
			scheduler + "/backend/cache": {"cacheImpl.UpdateSnapshot", "Snapshot.AssumePod"},
		},
	},
	{
		why:  "We remember the user of a client certificate if the request has none of the other authenticators' headers.",
		ours: []string{"internal/components/apiserver/certcache.go"},
		upstream: names{
			"k8s.io/kubernetes/pkg/kubeapiserver/authenticator": {"Config.New"},
			"k8s.io/apiserver/pkg/authentication/request/x509":  {"Authenticator.AuthenticateRequest", "CommonNameUserConversion"},
		},
	},
	{
		why:  "We replace the reconcilers of a server's endpoints while it is alone, and slow its identity Lease.",
		ours: []string{"internal/components/apiserver/heartbeats.go", "internal/components/apiserver/endpoints.go"},
		upstream: names{
			"k8s.io/kubernetes/pkg/controlplane/apiserver":                    {"IdentityLeaseDurationSeconds"},
			"k8s.io/kubernetes/pkg/controlplane/controller/kubernetesservice": {"Controller.Start", "Controller.Stop"},
			"k8s.io/kubernetes/pkg/controlplane/reconcilers":                  {"leaseEndpointReconciler.RemoveEndpoints"},
		},
	},
	{
		why:  "We read the name of a failing webhook or policy from the text of its error, and replace the authorizer after NewConfig.",
		ours: []string{"internal/components/apiserver/admission.go", "internal/components/apiserver/access.go"},
		upstream: names{
			"k8s.io/apiserver/pkg/util/webhook":                       {"ErrCallingWebhook.Error"},
			"k8s.io/apiserver/pkg/admission/plugin/webhook/errors":    {"ToStatusErr"},
			"k8s.io/apiserver/pkg/admission/plugin/policy/generic":    {"PolicyError.Error"},
			"k8s.io/apiserver/pkg/admission/plugin/policy/validating": {"dispatcher.Dispatch"},
			"k8s.io/kubernetes/pkg/controlplane/apiserver":            {"BuildGenericConfig", "CreateConfig"},
		},
	},

	// The controllers.
	{
		why:  "We take the steps of kube-controller-manager's command and of app.Run, with our own clients.",
		ours: []string{"pkg/controllers/upstream.go", "pkg/controllers/set.go", "pkg/controllers/clients.go", "pkg/controllers/registry.go"},
		upstream: names{
			cmd + "kube-controller-manager/app": {
				"NewControllerManagerCommand", "Run", "createClientBuilders", "CreateControllerContext",
				"BuildControllers", "RunControllers", "ControllerContext.IsControllerEnabled",
			},
		},
	},
	{
		why:  "We build the service account token controller, because its exported descriptor has no client.",
		ours: []string{"pkg/controllers/tokens.go", "pkg/controllers/set.go"},
		upstream: names{
			cmd + "kube-controller-manager/app": {"newServiceAccountTokenControllerDescriptor", "newServiceAccountTokenController", "readCA"},
		},
	},
	{
		why:  "We implement leader migration, and must put each controller under the same Lease as the stock program does.",
		ours: []string{"pkg/controllers/layout.go", "pkg/controllers/leader.go"},
		upstream: names{
			cmd + "kube-controller-manager/app":             {"Run", "leaderElectAndRun", "filteredControllerDescriptors"},
			"k8s.io/controller-manager/pkg/leadermigration": {"Enabled", "NewLeaderMigrator"},
		},
	},

	// The scheduler and the rebalancer.
	{
		why:  "We take the steps of kube-scheduler's command, start its informers early, and clean up after app.Run.",
		ours: []string{"pkg/scheduler/command.go", "pkg/scheduler/instance.go", "pkg/scheduler/configfile.go", "pkg/scheduler/resources.go"},
		upstream: names{
			cmd + "kube-scheduler/app":         {"NewSchedulerCommand", "runCommand", "Setup", "Run", "installMetricHandler"},
			cmd + "kube-scheduler/app/options": {"Options.ApplyTo", "Options.Config"},
			scheduler:                          {"Scheduler.Run"},
		},
	},
	{
		why:  "We guard each call that runs plugins in a goroutine without HandleCrash. These functions start such goroutines or run in them.",
		ours: []string{"pkg/scheduler/guard.go", "pkg/scheduler/guardqueue.go", "pkg/scheduler/guard_test.go"},
		upstream: names{
			scheduler: {
				"New", "Scheduler.Run", "Scheduler.scheduleOnePod", "Scheduler.submitPodGroupAlgorithmResult",
				"Scheduler.runBindingCycle", "Scheduler.bindingCycle", "Scheduler.bind",
				"Scheduler.handleBindingCycleError", "Scheduler.unreserveAndForget", "Scheduler.handleSchedulingFailure",
			},
			scheduler + "/backend/queue":        {"PriorityQueue.Run", "PriorityQueue.flushBackoffQCompleted"},
			scheduler + "/framework/preemption": {"Executor.prepareCandidateAsync"},
			scheduler + "/framework/runtime":    {"frameworkImpl.WaitOnPermit"},
		},
	},
	{
		why:  "We edit a pod between PreBind and Bind, and send its Binding in place of the default binder.",
		ours: []string{"pkg/scheduler/editing.go", "internal/scheduling/draft/binding.go", "internal/scheduling/draft/applier.go"},
		upstream: names{
			scheduler: {"Scheduler.bindingCycle", "Scheduler.bind", "Scheduler.extendersBinding"},
			scheduler + "/framework/plugins/defaultbinder":    {"DefaultBinder.Bind"},
			scheduler + "/framework/runtime":                  {"frameworkImpl.RunBindPlugins"},
			"k8s.io/kubernetes/pkg/registry/core/pod/storage": {"BindingREST.setPodNodeAndMetadata"},
		},
	},
	{
		why:  "The rebalancer builds the scheduler's profiles itself, over its own snapshot.",
		ours: []string{"internal/components/rebalancer/model.go"},
		upstream: names{
			scheduler:              {"New", "buildExtenders"},
			scheduler + "/profile": {"newProfile"},
		},
	},
	{
		why:  "The rebalancer repeats the filtering and scoring of a scheduling cycle, to predict where a pod would go.",
		ours: []string{"internal/components/rebalancer/trial.go", "internal/components/rebalancer/judge.go"},
		upstream: names{
			scheduler:                        {"Scheduler.schedulePod", "Scheduler.findNodesThatFitPod", "Scheduler.findNodesThatPassFilters", "prioritizeNodes"},
			scheduler + "/framework/runtime": {"frameworkImpl.RunFilterPlugins", "frameworkImpl.RunFilterPluginsWithNominatedPods"},
		},
	},

	// Leader election.
	{
		why:  "Our elector must read and write a Lease by the same rules as client-go's, so that the two exclude each other.",
		ours: []string{"internal/election/elector.go", "internal/election/campaign.go", "internal/election/term.go"},
		upstream: names{
			"k8s.io/client-go/tools/leaderelection": {
				"NewLeaderElector", "LeaderElector.Run", "LeaderElector.acquire", "LeaderElector.renew",
				"LeaderElector.tryAcquireOrRenew", "LeaderElector.isLeaseValid", "LeaderElector.release", "LeaderElector.tryRelease",
			},
			"k8s.io/client-go/tools/leaderelection/resourcelock": {
				"LeaseLock.Get", "LeaseLock.Create", "LeaseLock.Update", "LeaseSpecToLeaderElectionRecord", "LeaderElectionRecordToLeaseSpec",
			},
		},
	},
	{
		why:  "We give holder identities and election Events the form that the stock programs give them.",
		ours: []string{"internal/election/identity.go", "internal/telemetry/events/events.go"},
		upstream: names{
			cmd + "kube-scheduler/app/options":                   {"makeLeaderElectionConfig"},
			"k8s.io/client-go/tools/leaderelection/resourcelock": {"LeaseLock.RecordEvent"},
		},
	},

	// etcd.
	{
		why:  "We parse etcd's flags as etcdmain does, including those that AddFlags does not bind to a field.",
		ours: []string{"internal/components/etcd/config.go"},
		upstream: names{
			"go.etcd.io/etcd/server/v3/embed":    {"Config.AddFlags"},
			"go.etcd.io/etcd/server/v3/etcdmain": {"newConfig", "config.parse", "config.configFromCmdLine", "config.validate"},
		},
	},

	// Metrics and crashes.
	{
		why:  "We replace the legacy registry and its registering functions, so that a component can register its metrics again.",
		ours: []string{"internal/upstream/collectors/collectors.go"},
		upstream: names{
			"k8s.io/component-base/metrics":                {"kubeRegistry.Register", "kubeRegistry.MustRegister", "kubeRegistry.CustomRegister", "kubeRegistry.CustomMustRegister"},
			"k8s.io/component-base/metrics/legacyregistry": {"init", "Register", "MustRegister", "CustomRegister", "CustomMustRegister", "Handler", "HandlerWithReset"},
		},
	},
	{
		why:  "We contain a panic from a handler that HandleCrash calls, and a fatal error from klog.OsExit.",
		ours: []string{"internal/upstream/exits/exits.go", "pkg/scheduler/guard_test.go"},
		upstream: names{
			"k8s.io/apimachinery/pkg/util/runtime": {"HandleCrash", "HandleCrashWithContext", "HandleCrashWithLogger", "handleCrash"},
			"k8s.io/apimachinery/pkg/util/wait":    {"BackoffUntilWithContext"},
			"k8s.io/client-go/util/workqueue":      {"ParallelizeUntil"},
			"k8s.io/klog/v2":                       {"FlushAndExit", "loggingT.output"},
		},
	},
}
