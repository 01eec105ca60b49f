// Package modeltest checks the engine, with three targets and on both stores,
// against a small model of Postern's promises. It has only tests.
//
// Each seed gives a series of random steps on a fake clock. After every step the
// store must agree with the model, and the model judges each request that reaches
// the app. A few seeds run by default; for more, or for one again:
//
//	go test ./internal/testing/modeltest -seeds 500
//	go test ./internal/testing/modeltest -seed 137 -seeds 1 -count 20
//
// A seed fixes the dice, but not the scheduler or the jitter of retries, so a
// failure may need several runs to come back. It prints all that led up to it.
//
// Two more suites need both stores. The differential test gives them the same seeded
// operations and compares every claim. The fixture test opens the format 2 data that
// a released binary wrote, and compares it with what that binary reported.
package modeltest
