// Package spec holds Promela models of dsync's locking protocol. It has no API. Its
// test checks the models with Spin, and README.md maps them to the code.
package spec
