// Package inspect reports on a live install and on its pods. It changes nothing.
package inspect
