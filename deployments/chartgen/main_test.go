package main

import (
	"os"
	"testing"
)

func TestTheChartAndTheKustomizeBaseAreCurrent(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile("../" + name); err != nil || string(got) != want {
			t.Errorf("deployments/%s is out of date: run make generate", name)
		}
	}
}
