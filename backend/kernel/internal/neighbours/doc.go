// Package neighbours finds other people's programs and filters on the host's interfaces.
// Any of them can redirect a packet into a pod, past some of its hooks.
package neighbours
