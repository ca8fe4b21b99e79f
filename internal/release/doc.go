// Package release tests what a release promises to the programs that use it: that
// they fetch only the drivers they need, and that they work beside clients of the
// released version. Build lets other tests run such a client too.
package release
