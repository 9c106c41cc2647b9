// Package etcdclient changes the API server's etcd clients, whose logger and constructor
// upstream keeps in package variables with no setters.
package etcdclient

import (
	_ "unsafe" // for go:linkname

	"go.uber.org/zap"
	_ "k8s.io/apiserver/pkg/storage/storagebackend/factory" // This defines the linked variable.
)

//go:linkname logger k8s.io/apiserver/pkg/storage/storagebackend/factory.etcd3ClientLogger
var logger *zap.Logger

// SetLogger must be called before an API server starts. Otherwise the clients write a JSON
// line straight to standard error for every retried call, whatever the log's format, and an
// outage causes thousands of retries.
func SetLogger(log *zap.Logger) { logger = log }
