// Package quiet tests that a program which passes a logger gets nothing on
// standard error, from dsync or from any store's client. It has only tests.
package quiet
