package admission

import (
	"fmt"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/webhook/internal/selectors"
)

type fixedSelectors struct {
	Selectors
	state selectors.State
}

func (f fixedSelectors) State() *selectors.State { return &f.state }

func TestOneSelectingProfileTooManyIsRefusedButTheOthersCanBeEdited(t *testing.T) {
	selection, all := new(required.Selection), required.Selections{}
	routes := Routes{Selectors: fixedSelectors{state: selectors.State{Selections: all}}}
	for i := range required.MaxSelections {
		if err := routes.checkSelections(fmt.Sprint(i), selection); err != nil {
			t.Fatal(err)
		}
		all[fmt.Sprint(i)] = selection
	}
	if err := routes.checkSelections("another", selection); err == nil || !strings.Contains(err.Error(), "50 profiles have it already") {
		t.Errorf("one more: %v", err)
	}
	if edit, plain := routes.checkSelections("0", selection), routes.checkSelections("plain", nil); edit != nil || plain != nil {
		t.Errorf("an edit: %v; a profile that selects nothing: %v", edit, plain)
	}
}
