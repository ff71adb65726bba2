// Package dist installs and runs what `make dist` has built: in containers, under qemu and under Wine.
// Its tests have the build tag dist, and `make test-dist` runs them.
package dist
