package posterncaddy

import (
	"errors"
	"strconv"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddy-postern/postern/verifier"
)

// customOptions reads:
//
//	header <name>
//	token <place>
//	prefix <text>
//	item <name> [<separator>]
//	algorithm <name>
//	encoding hex|base64|base64url
//	key_encoding text|hex|base64|base64url [<prefix>]
//	signed <parts...>
//	timestamp <place> [seconds|milliseconds|rfc3339]
//	body_claim <name>
//	issuer <values...>
//	audience <values...>
//
//	methods <methods...>
//	empty_body
//	handshake <method> [<challenge's place> [<answer's place>]]
//	handshake {
//		<method> [<challenge's place> [<answer's place>]]
//	}
//	reply <status> [<body> [<content type>]]
//
//	batch <json path>
//	event_id <place>
//	event_type <place>
//	object_id <place>
func customOptions(c *verifier.Custom) map[string]option {
	return map[string]option{
		"header":       one(&c.Header, parseText),
		"token":        one(&c.Token, parseText),
		"prefix":       one(&c.Prefix, parseText),
		"item":         oneOrTwo(&c.Item, &c.Separator),
		"algorithm":    one(&c.Algorithm, parseText),
		"encoding":     one(&c.Encoding, parseText),
		"key_encoding": oneOrTwo(&c.KeyEncoding, &c.KeyPrefix),
		"signed":       list(&c.Signed, parseText),
		"timestamp":    oneOrTwo(&c.Timestamp, &c.TimestampFormat),
		"body_claim":   one(&c.BodyClaim, parseText),
		"issuer":       list(&c.Issuer, parseText),
		"audience":     list(&c.Audience, parseText),
		"methods":      list(&c.Methods, parseText),
		"empty_body":   flag(&c.EmptyBody),
		"handshake":    handshakesOption(&c.Handshakes),
		"reply":        replyOption(&c.Reply),
		"batch":        one(&c.Batch, parseText),
		"event_id":     one(&c.EventID, parseText),
		"event_type":   one(&c.EventType, parseText),
		"object_id":    one(&c.ObjectID, parseText),
	}
}

func oneOrTwo(first, second *string) option {
	return func(d *caddyfile.Dispenser) error {
		hasFirst := d.Args(first)
		d.Args(second)
		if !hasFirst || d.NextArg() {
			return errors.New("it takes one or two values")
		}
		return nil
	}
}

func handshakesOption(into *[]verifier.CustomHandshake) option {
	mistake := errors.New(
		"write `handshake <method> [<challenge's place> [<answer's place>]]`, or a block with one to a line",
	)
	readLine := func(d *caddyfile.Dispenser) bool {
		handshake := verifier.CustomHandshake{Method: d.Val()}
		d.Args(&handshake.Echo, &handshake.As)
		*into = append(*into, handshake)
		return !d.NextArg()
	}
	return func(d *caddyfile.Dispenser) error {
		if d.NextArg() && !readLine(d) {
			return mistake
		}
		for nesting := d.Nesting(); d.NextBlock(nesting); {
			if !readLine(d) {
				return mistake
			}
		}
		if len(*into) == 0 {
			return mistake
		}
		return nil
	}
}

func replyOption(into **verifier.CustomReply) option {
	return func(d *caddyfile.Dispenser) (err error) {
		var status string
		reply := new(verifier.CustomReply)
		d.Args(&status, &reply.Body, &reply.ContentType)
		if reply.Status, err = strconv.Atoi(status); err != nil || d.NextArg() {
			return errors.New("write `reply <status> [<body> [<content type>]]`, with a body that has spaces in quotes")
		}
		*into = reply
		return nil
	}
}
