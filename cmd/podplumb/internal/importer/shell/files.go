package shell

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// File finds a file that the script can read.
func (s *Shell) File(name string) (Text, bool) {
	if file, ok := s.files[path.Clean(name)]; ok {
		return file.text(remark.Place{}), true
	}
	return s.host.File(path.Clean(name))
}

// Written lists the files that the script has written, in order.
func (s *Shell) Written() []string { return slices.Sorted(maps.Keys(s.files)) }

func (s *Shell) read(name string, at remark.Place) Text {
	if name == "/dev/null" {
		return At(at, "")
	}
	if file, ok := s.File(name); ok {
		return file
	}
	return At(at, Unknown("the file "+Readable(name))+"\n")
}

func (s *Shell) write(name string, content Text, appending bool, at remark.Place, in scope) {
	in.stdin = &content
	if discarded.MatchString(name) || s.host.Write(in.command([]string{name}, at)) {
		return
	}
	name = path.Clean(name)
	file := s.files[name]
	if file == nil || !appending {
		file = new(buffer)
		if old, ok := s.File(name); ok && appending {
			file.write(old)
		}
	}
	s.print(content, scope{stdout: file, doubts: in.doubts})
	s.files[name] = file
	if networkFile.MatchString(name) || FirstUnknown(name) != "" && strings.HasPrefix(name, unknownStart) {
		s.log.Add(remark.LeftOut, at, "a profile writes no files; if the script reads this one later, that is followed")
	} else {
		s.log.Add(remark.Unneeded, at, noNetworkChange)
	}
}

// forgetFiles makes unknown each file that a command which is not followed names, and so may
// change. It reports whether one of them may have held a deny.
func (s *Shell) forgetFiles(words []string, at remark.Place) (hadDeny bool) {
	for _, name := range words {
		old, ok := s.File(name)
		if !ok {
			continue
		}
		hadDeny = hadDeny || MayDeny(old.Body)
		file := new(buffer)
		file.write(At(at, Unknown(fmt.Sprintf("the file %s as line %d leaves it", name, at.Line))+"\n"))
		s.files[path.Clean(name)] = file
	}
	return hadDeny
}

// copyFile follows cp, mv or ln of one known file, and reports whether the command is that.
func (s *Shell) copyFile(args []string, in scope) bool {
	operands := slices.DeleteFunc(slices.Clone(args[1:]), func(word string) bool { return plainCopyOptions[word] })
	if !slices.Contains([]string{"cp", "mv", "ln"}, args[0]) || len(operands) != 2 || FirstUnknown(operands...) != "" {
		return false
	}
	source, known := s.File(operands[0])
	if known {
		file := new(buffer)
		s.print(source, scope{stdout: file, doubts: in.doubts})
		s.files[path.Clean(operands[1])] = file
	}
	return known
}

var plainCopyOptions = set("-f -p -a -v -s -sf -fs")
