// Package hosts gives tests Debian hosts, each with systemd as its first
// process, and joins them into real clusters. It needs root, and the Debian
// root that .ci/install-programs makes.
//
// A host is a set of Linux namespaces. The hosts of a [Network] reach each
// other and its image registry, and nothing else. The test itself stays outside,
// so it can build programs at any time and run beside other tests.
//
//	cluster := hosts.NewCluster(t, "")
//	worker := cluster.AddWorker(t, "worker")
//	cluster.Publish(t, hosts.Image{Name: "example.test/app:1", Entrypoint: []string{"sleep", "infinity"}})
//	cluster.Kubectl(t, "run", "app", "--image", "example.test/app:1")
//	worker.Run(t, "systemctl", "restart", "kubelet")
//
// Each method takes the test that is to fail, so subtests can share hosts. A
// host lasts as long as the test that booted it.
package hosts
