// Package yamltext reads YAML and JSON files as people save them, and says in
// plain words what is wrong with one that it cannot read.
package yamltext

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// Error is a mistake in a file's encoding or syntax. Line is 0 if it is unknown.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

const byteOrderMark = "\uFEFF"

// Clean gives data as UTF-8 with LF line ends and no byte-order marks. It
// takes UTF-16 too, which Windows PowerShell's > writes.
func Clean(data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, &Error{Message: "the file is UTF-16 but ends in half a character: save it again as UTF-8"}
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	// Files joined with cat have a mark at the start of each part.
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if bytes.Contains(data, []byte(byteOrderMark)) {
		data = bytes.ReplaceAll(data, []byte("\n"+byteOrderMark), []byte("\n"))
	}
	return data, checkText(data)
}

// utf16Order recognises UTF-16 by its mark, or by a first character that is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func checkText(data []byte) error {
	line := 1
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && size == 1:
			return &Error{line, fmt.Sprintf("the byte %#x is not UTF-8: save the file as UTF-8", data[0])}
		case r < ' ' && r != '\t':
			return &Error{line, fmt.Sprintf("the control character %U has no place in YAML: remove it, and save the file as UTF-8", r)}
		}
		data = data[size:]
	}
	return nil
}
