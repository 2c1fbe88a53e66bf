package podstatus

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	return r.WriteTextUnder(w, [][]string{{"State:", r.verdict()}})
}

// WriteTextUnder is WriteText with other rows in place of the state.
func (r *Report) WriteTextUnder(w io.Writer, heading [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) }

	for _, line := range heading {
		row(line...)
	}
	row("Sources:", r.sources())
	row("Backend:", cmp.Or(string(r.Backend), "none"))
	for _, line := range r.Agent.lines() {
		row(line...)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Variables)) {
		row(name+":", cmp.Or(strings.Join(r.Variables[name], ", "), "none"))
	}
	if len(r.Items) > 0 {
		row()
		row("STATE", "KIND", "WANTED")
	}
	for _, item := range r.Items {
		if item.Detail != "" {
			item.Name += " (" + item.Detail + ")"
		}
		row(string(item.State), string(item.Kind), item.Name)
	}
	if len(r.Counters) > 0 {
		row()
		row("RULE", "PACKETS", "BYTES", "FROM")
	}
	for _, counter := range r.Counters {
		row(cmp.Or(counter.Rule, "-"), fmt.Sprint(counter.Packets), fmt.Sprint(counter.Bytes), counter.Source+" "+counter.Path)
	}
	for _, line := range r.Hosts.lines() {
		row(line...)
	}
	if r.Omitted > 0 {
		row()
		row(fmt.Sprintf("%d more entries are left out.", r.Omitted))
	}
	_ = table.Flush() // a strings.Builder cannot fail
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) verdict() string {
	if r.InSync {
		return "in sync"
	}
	return "drifted"
}

func (r *Report) sources() string {
	names := make([]string, len(r.Sources))
	for i, source := range r.Sources {
		names[i] = source.String()
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func (s Source) String() string {
	if s.Generation == 0 {
		return s.Name
	}
	return fmt.Sprintf("%s (generation %d)", s.Name, s.Generation)
}

func (a *Agent) lines() [][]string {
	if a == nil {
		return [][]string{{"Agent:", "not running"}}
	}
	lines := [][]string{
		{"Agent:", "running since " + a.Started.Format(time.RFC3339)},
		{"Repairs:", fmt.Sprint(a.Repairs)},
	}
	if a.LastRepair != nil {
		lines = append(lines, []string{"Last repair:", a.LastRepair.Time.Format(time.RFC3339) + ", " + a.LastRepair.What})
	}
	if a.Fighting {
		lines = append(lines, []string{"Backing off:", "another program keeps undoing the repairs"})
	}
	if a.RepairError != "" {
		lines = append(lines, []string{"Not repaired:", a.RepairError})
	}
	if a.ServiceError != "" {
		lines = append(lines, []string{"Not followed:", a.ServiceError})
	}
	if a.ServerError != "" {
		lines = append(lines, []string{"No server:", a.ServerError})
	}
	if a.UpdateError != "" {
		lines = append(lines, []string{"Not updated:", a.UpdateError})
	}
	for _, change := range a.NeedsRestart {
		lines = append(lines, []string{"Needs restart:", change})
	}
	return lines
}

func (h Hosts) lines() (lines [][]string) {
	if len(h.Learned) > 0 {
		lines = append(lines, nil, []string{"NAME", "LEARNED"})
	}
	byName := func(a, b Learned) int { return strings.Compare(a.Name, b.Name) }
	for _, learned := range slices.SortedFunc(slices.Values(h.Learned), byName) {
		var addresses []string
		for _, addr := range learned.Addresses {
			addresses = append(addresses, addr.String())
		}
		for _, addr := range learned.Draining {
			addresses = append(addresses, addr.String()+" (open connections only)")
		}
		lines = append(lines, []string{learned.Name, strings.Join(addresses, ", ")})
	}
	if h.Evicted > 0 {
		lines = append(lines, nil, []string{fmt.Sprintf("%d addresses were forgotten for want of room.", h.Evicted)})
	}
	return lines
}
