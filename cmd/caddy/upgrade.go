package main

import (
	"fmt"
	"os"
	"slices"
)

// These commands of Caddy's panic when a plugin is the main module, as Postern is here.
// A release is built from main.go alone, with Postern as a dependency, so there they run.
func init() {
	if len(os.Args) > 1 && slices.Contains([]string{"upgrade", "add-package", "remove-package"}, os.Args[1]) {
		fmt.Fprintf(
			os.Stderr,
			"Error: %s cannot replace a binary made by `go build`; build it again, with xcaddy if you need other plugins\n",
			os.Args[1],
		)
		os.Exit(1)
	}
}
