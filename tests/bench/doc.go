// Package bench holds the benchmarks whose peer is a Go library. It is a module of its own, so that the peers stay
// out of the product's go.mod. The other rows of `make bench` are beside the code that they measure.
package bench
