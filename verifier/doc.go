// Package verifier checks and makes webhook signatures, and reads what a
// verified request says about its event. It stores nothing and needs no Caddy.
//
// [Lookup] finds a built-in [Provider], and [Register] adds another. A [Verifier]
// joins a provider to its secrets: start at [New] and [Verifier.Verify].
//
// A provider declares one or more [Scheme] values, which say where a signature is and
// what it covers, and [Fields], which say where an event's facts are. Both are built
// of [Field] values, which read a request through a [View].
//
// Each built-in provider is declared in provider_<name>.go. Code that several of them
// share is in providers_*.go.
package verifier
