package inject

import (
	"encoding/json"
	"strconv"

	"github.com/pkg/errors"
)

// patch is a JSON patch (RFC 6902). Its paths are made of field names and indexes, never of a user's text.
type patch []operation

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// add sets an object's member, also one that is null.
func (p *patch) add(path string, value any) { *p = append(*p, operation{"add", path, value}) }

func (p *patch) insert(list string, index int, value any) { p.add(list+"/"+strconv.Itoa(index), value) }

func (p *patch) replace(list string, index int, value any) {
	*p = append(*p, operation{"replace", list + "/" + strconv.Itoa(index), value})
}

func (p *patch) remove(list string, index int) {
	*p = append(*p, operation{Op: "remove", Path: list + "/" + strconv.Itoa(index)})
}

// extend appends to the list at path, which holds that many entries and may be missing if it holds none.
func extend[T any](p *patch, path string, holds int, entries ...T) {
	if holds == 0 && len(entries) > 0 {
		p.add(path, entries)
		return
	}
	for _, entry := range entries {
		p.add(path+"/-", entry)
	}
}

func (p patch) encode() ([]byte, error) {
	if len(p) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(p)
	return data, errors.Wrap(err, "encoding the patch")
}
