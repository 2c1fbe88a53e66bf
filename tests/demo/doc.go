// Package demo tests the script behind make demo.
package demo
