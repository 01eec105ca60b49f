package event

import (
	"slices"
	"time"
)

// A StepKind says what a Step records.
type StepKind string

// The kinds of step.
const (
	StepAttempt   StepKind = "attempt"
	StepCopy      StepKind = "duplicate"
	StepRevival   StepKind = "revived"
	StepHold      StepKind = "held"
	StepPostponed StepKind = "postponed"
	StepReplay    StepKind = "replayed"
	StepDiscard   StepKind = "discarded"
	StepMove      StepKind = "moved"
	// StepUnmatched records a `when` that could not be evaluated.
	StepUnmatched StepKind = "not matched"
)

// A Step is one entry in an event's timeline.
type Step struct {
	At   Time     `cbor:"1,keyasint"`
	Kind StepKind `cbor:"2,keyasint"`
	Note string   `cbor:"3,keyasint,omitempty"`
	// Attempt counts from 1. Status is zero when the app gave no answer.
	Attempt   int           `cbor:"4,keyasint,omitempty"`
	Status    int           `cbor:"5,keyasint,omitempty"`
	Duration  time.Duration `cbor:"6,keyasint,omitempty"`
	Succeeded bool          `cbor:"7,keyasint,omitempty"`
	// Confirmation identifies the confirmation behind an operator's step, so that sending it twice changes nothing.
	Confirmation string `cbor:"8,keyasint,omitempty"`
	// Reply is the number of the app's reply in Record.Replies, or zero for none.
	Reply int `cbor:"9,keyasint,omitempty"`
}

// A History is a list of steps, oldest first.
type History []Step

// maxStepsOfKind bounds a delivery, which is rewritten at every step. Three days of
// retries are over 400 attempts.
const maxStepsOfKind = 20

// Add appends a step. Of each kind, the first step and the latest 19 are kept.
func (h *History) Add(step Step) {
	count, second := 0, 0
	for i, earlier := range *h {
		if earlier.Kind == step.Kind {
			count++
			if count == 2 {
				second = i
			}
		}
	}
	if count >= maxStepsOfKind {
		*h = slices.Delete(*h, second, second+1)
	}
	*h = append(*h, step)
}
