//go:build release

package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// Compiling the libraries for five more platforms would take a quarter of an hour. Checking the types of
// our code against their declarations takes seconds, and finds what differs between platforms.
func TestTheProgramsTypeCheckOnTheOtherPlatforms(t *testing.T) {
	t.Parallel()
	for platform, programs := range map[string][]string{
		"linux/arm64":   {"./cmd/..."},
		"darwin/arm64":  {"./cmd/podplumb"},
		"windows/amd64": {"./cmd/podplumb"},
	} {
		system, architecture, _ := strings.Cut(platform, "/")
		loaded := must(packages.Load(&packages.Config{
			Mode:      packages.LoadAllSyntax&^packages.NeedTypesInfo | packages.NeedModule,
			Dir:       root,
			Env:       append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "CGO_ENABLED=0"),
			ParseFile: parseOursWholly(must(filepath.Abs(root))),
		}, programs...))
		var ours int
		for p := range packages.Postorder(loaded) {
			isOurs := p.Module != nil && p.Module.Main
			if isOurs {
				ours++
			}
			for _, err := range p.Errors {
				// Without their bodies, the libraries have imports that seem unused.
				if isOurs || err.Kind != packages.TypeError {
					t.Errorf("%s: %v", platform, err)
				}
			}
		}
		if ours <= len(programs) {
			t.Errorf("%s: only %d of our packages were checked", platform, ours)
		}
	}
}

// parseOursWholly drops the function bodies of every file outside dir.
func parseOursWholly(dir string) func(*token.FileSet, string, []byte) (*ast.File, error) {
	return func(files *token.FileSet, name string, source []byte) (*ast.File, error) {
		file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
		if err != nil || strings.HasPrefix(name, dir+"/") {
			return file, err
		}
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok {
				function.Body = nil
			}
		}
		return file, nil
	}
}
