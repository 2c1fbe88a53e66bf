// Package release tests what users download: the archives, go install, the image, the chart and the
// generated files. Its tests need the tag release, and no root.
package release
