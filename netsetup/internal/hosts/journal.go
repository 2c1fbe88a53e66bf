package hosts

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/atomicfile"
)

const (
	journalName    = "hosts.jsonl"
	journalVersion = 1
	// journalSlack is how far a journal may grow past twice its compacted size.
	journalSlack = 256 << 10
)

// journalHeader is a journal's first line. Each of the others is a lesson.
type journalHeader struct {
	Version int    `json:"version"`
	Evicted uint64 `json:"evicted,omitempty"`
}

// journal lets the next agent, and `netsetup status`, know what has been learned. It needs no fsync, since the sets do
// not survive a power cut either.
type journal struct {
	path string
	// file is nil after a failure, until the next rewrite.
	file            *os.File
	size, compacted int
}

func journalIn(dir string) string { return filepath.Join(dir, journalName) }

// load passes over a line that it cannot read, as the last is when its writer was killed.
func load(dir string) (*table, error) {
	t := newTable()
	data, err := os.ReadFile(journalIn(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err != nil {
		return nil, errors.Wrap(err, "read the learned addresses")
	}
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	var header journalHeader
	if json.Unmarshal(first, &header) != nil || header.Version != journalVersion {
		return nil, errors.Errorf("%s is damaged, or not of format version %d: delete it, and names will be learned anew", journalIn(dir), journalVersion)
	}
	t.evicted = header.Evicted
	for line := range bytes.Lines(rest) {
		var l lesson
		if json.Unmarshal(line, &l) == nil {
			t.record(l)
		}
	}
	return t, nil
}

// Forget deletes the journal in a state directory.
func Forget(dir string) error {
	if err := os.Remove(journalIn(dir)); !errors.Is(err, fs.ErrNotExist) {
		return errors.Wrap(err, "delete the learned addresses")
	}
	return nil
}

// add writes a lesson that the table has already.
func (j *journal) add(l lesson, t *table) error {
	if j.file == nil {
		return nil
	}
	if j.size > 2*j.compacted+journalSlack {
		return j.rewrite(t)
	}
	line, err := json.Marshal(l)
	if err == nil {
		_, err = j.file.Write(append(line, '\n'))
	}
	j.size += len(line) + 1
	if err != nil {
		j.close()
	}
	return errors.WithStack(err)
}

// rewrite replaces the journal by the table, in one step.
func (j *journal) rewrite(t *table) error {
	j.close()
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	_ = lines.Encode(journalHeader{journalVersion, t.evicted}) // neither holds anything that can fail
	for l := range t.lessons {
		_ = lines.Encode(l)
	}
	if err := atomicfile.Write(j.path, text.Bytes(), 0o600); err != nil {
		return errors.WithStack(err)
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	j.file = file
	j.size = text.Len()
	j.compacted = j.size
	return errors.WithStack(err)
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close() // each write has been checked
		j.file = nil
	}
}
