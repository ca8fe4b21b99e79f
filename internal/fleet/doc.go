// Package fleet has the tests in which several processes share one store.
package fleet
