// Package system tests master with programs from outside the project, such as a
// real kubelet. Its tests are behind the build tag "system", and each says what
// it is missing and how to install that.
package system
