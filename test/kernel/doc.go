// Package kernel holds the tests that play scenarios and random histories on
// the real kernel. They need root, and run with make test-kernel.
package kernel
