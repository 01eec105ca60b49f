package event

import (
	"github.com/fxamacker/cbor/v2"
)

// Decoding reads the CBOR form of this package's types. A header or an ID may
// hold bytes that are not UTF-8, and must come back as it went in.
var Decoding = func() cbor.DecMode {
	mode, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		panic(err) // the options are fixed, so this is a bug
	}
	return mode
}()
