package denied

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pkg/errors"
)

// WriteText prints the record for a person.
func (r *Record) WriteText(w io.Writer) error {
	var text strings.Builder
	if len(r.Flows) > 0 {
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "LAST\tPACKETS\tVERDICT\tDIRECTION\tNAME\tADDRESS\tPORT\tBY")
		for _, f := range r.Flows {
			address := "-"
			if f.Address.IsValid() {
				address = f.Address.String()
			}
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s %s\n",
				f.Last.UTC().Format(time.RFC3339), f.Packets, f.verdict(), f.Direction, cmp.Or(f.label(), "-"), address, f.port(), f.Source, f.Rule)
		}
		_ = table.Flush() // a strings.Builder cannot fail
	}
	for _, note := range r.notes() {
		fmt.Fprintln(&text, note)
	}
	_, err := io.WriteString(w, text.String())
	return errors.WithStack(err)
}

func (r *Record) notes() (notes []string) {
	switch {
	case r.Problem != "":
		notes = append(notes, "Denials are not recorded: "+r.Problem)
	case len(r.Filters) == 0 && len(r.Flows) == 0:
		notes = append(notes, "No filter denies or audits anything.")
	case len(r.Flows) == 0 && r.Overflow == 0:
		notes = append(notes, "Nothing has been denied.")
	}
	if r.Overflow > 0 {
		notes = append(notes, r.Overflowed()+".")
	}
	for _, total := range r.Filters {
		if total.Audit {
			notes = append(notes, total.String()+" is only auditing: it denies nothing.")
		}
	}
	return notes
}

// Overflowed words the overflow.
func (r *Record) Overflowed() string {
	return fmt.Sprintf("The record overflowed: %d more packets are in no flow", r.Overflow)
}

func (f Flow) verdict() string {
	if f.Audit {
		return "would " + f.Verdict
	}
	return f.Verdict
}

func (f Flow) label() string {
	switch {
	case f.Service != "":
		return "service/" + f.Service
	case f.Nameserver:
		return "$nameservers"
	case f.SearchMiss:
		return f.Name + " (search list)"
	}
	return f.Name
}

func (f Flow) port() string {
	switch {
	case f.Proto == Lookup:
		return "look-up"
	case f.Port == 0:
		return f.Proto
	}
	return fmt.Sprintf("%s/%d", f.Proto, f.Port)
}

// String is a sentence, as in "lock filter.egress.default: reject tcp to 203.0.113.9:443 (api.example.com)".
func (f Flow) String() string {
	var what string
	switch {
	case f.Proto == Lookup:
		return fmt.Sprintf("%s %s: %s the look-up of %s", f.Source, f.Rule, f.verdict(), f.label())
	case f.Direction == "ingress":
		what = fmt.Sprintf("%s from %s", f.port(), f.Address)
	case f.Port == 0:
		what = fmt.Sprintf("%s to %s", f.Proto, f.Address)
	default:
		what = fmt.Sprintf("%s to %s", f.Proto, netip.AddrPortFrom(f.Address, f.Port))
	}
	if label := f.label(); label != "" {
		what += " (" + label + ")"
	}
	return fmt.Sprintf("%s %s: %s %s", f.Source, f.Rule, f.verdict(), what)
}
