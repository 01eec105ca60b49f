package verifier

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/sjson"
)

// A SampleEvent describes the event that Provider.Sample generates.
type SampleEvent struct {
	ID string
	// Type is empty for a typical one.
	Type    string
	Created time.Time
	// Settings are as in Options.
	Settings map[string][]string
}

// writeField puts value where the field is read from, below the JSON path within.
func writeField[T string | int64](request *Request, field Field, within string, value T) {
	switch {
	case field.header != "":
		request.Header.Set(field.header, fmt.Sprint(value))
	case field.path != "":
		if body, err := sjson.SetBytes(request.Body, within+field.path, value); err == nil {
			request.Body = body
		}
	}
}

// getMemberPrefix is the prefix of the paths in a batch's member.
func (f *Fields) getMemberPrefix(index int) string {
	switch f.Members {
	case "":
		return ""
	case WholeBody:
		return fmt.Sprint(index, ".")
	default:
		return fmt.Sprint(f.Members, ".", index, ".")
	}
}

// Sample makes an unsigned request for a synthetic event.
func (p *Provider) Sample(event SampleEvent) *Request {
	request := &Request{
		Method: http.MethodPost,
		Header: http.Header{"Content-Type": {"application/json"}},
		Body:   []byte(cmp.Or(p.SampleBody, "{}")),
	}
	fields := p.Fields.resolveForScheme(&p.Schemes[0])
	within := p.Fields.getMemberPrefix(0)
	kind := cmp.Or(event.Type, p.SampleType)
	if first := request.Body[0]; first != '{' && first != '[' {
		request.Header.Set("Content-Type", formMediaType)
		request.Body = fmt.Appendf(request.Body, "%s", url.QueryEscape(event.ID))
		if typed := fields.Type.replace(&View{Request: request, layout: newLayout()}, kind); typed != nil {
			request.Body = typed
		}
		return request
	}
	if fields.ID.header == "" && fields.ID.path == "" {
		writeField(request, JSON("postern_sample"), within, event.ID)
	}
	writeField(request, fields.ID, within, event.ID)
	for _, other := range p.Schemes[1:] {
		writeField(request, other.ID, within, event.ID)
	}
	writeField(request, fields.Type, within, kind)
	writeField(request, p.Schemes[0].Token, within, "token_"+event.ID)
	writeField(request, fields.Object, within, "obj_"+event.ID)
	writeField(request, fields.Created, within, event.Created.Unix())
	for _, setting := range p.Settings {
		if values := event.Settings[setting.Name]; len(values) > 0 {
			writeField(request, setting.Lists, "", values[0])
		}
	}
	if p.Wrapping.Close != nil {
		p.Wrapping.Close(request)
	}
	return request
}

// SignAsProvider signs a sample or a file with all the keys, wherever the
// signature goes. Where the provider signs with a private key, the secret must be one.
func (v *Verifier) SignAsProvider(request *Request, now time.Time) error {
	if v.provider.Unsigned() {
		return nil
	}
	scheme := v.schemes[0]
	signers := listSigners(scheme, v.keys)
	if len(signers) == 0 {
		return fmt.Errorf("%s signs with a private key, so only a private key can sign a sample", v.provider.Name)
	}
	v.signSample(request, scheme, signers, now)
	return nil
}

// Forge gives a request a signature of the right form that no secret made.
func (p *Provider) Forge(request *Request, now time.Time) {
	if p.Unsigned() {
		return
	}
	// An endpoint looks only for the schemes that its secrets are for. Where they share a header, the first wins.
	for _, scheme := range slices.Backward(p.Schemes) {
		fakeSigner := &signatureChecker{Sign: func(message [][]byte) []byte {
			forged := []byte(rand.Text() + "forged")
			if scheme.JWT != nil {
				return []byte(encodeUnsignedJWT(scheme.Algorithm.jwt, message[0]) + Base64URL.Encode(forged))
			}
			return forged
		}}
		(&Verifier{provider: p, signed: newLayout(scheme.listFields()...)}).signSample(
			request,
			&scheme,
			[]*signatureChecker{fakeSigner},
			now,
		)
	}
}

func (v *Verifier) signSample(request *Request, scheme *Scheme, signers []*signatureChecker, now time.Time) {
	// A view keeps what it has parsed, so each change needs a new one.
	view := func() *View { return v.newView(request, v.signed) }
	if scheme.CompleteSample != nil {
		scheme.CompleteSample(view())
	}
	switch timed := scheme.Time.replace(view(), scheme.TimeFormat.format(now)); {
	case timed != nil:
		request.Body = timed
	case scheme.Time.query != "":
		request.URL = withParameter(request.URL, scheme.Time.query, scheme.TimeFormat.format(now))
	case scheme.Time.path != "" && scheme.TimeFormat == Milliseconds:
		writeField(request, scheme.Time, "", now.UnixMilli())
	case scheme.Time.path != "":
		writeField(request, scheme.Time, "", scheme.TimeFormat.format(now))
	}
	for _, field := range scheme.Message {
		if field.header != "" && field.Text(view()) == "" {
			writeField(request, field, "", "sample")
		}
	}
	switch {
	case scheme.inHeaders():
		scheme.signHeaders(view(), signers, now)
	case scheme.InQuery != "":
		request.URL = withParameter(request.URL, scheme.InQuery, scheme.Encoding.Encode(signers[0].Sign(nil)))
	default:
		v.signSampleBody(view(), scheme, signers[0], now)
	}
}

func (v *Verifier) signSampleBody(whole *View, scheme *Scheme, signer *signatureChecker, now time.Time) {
	location := scheme.InBody[0]
	for i, signed := range v.listSignedViews(scheme, whole) {
		signed.timestamp = scheme.Time.Text(signed)
		signature := scheme.Prefix + scheme.Encoding.Encode(signer.Sign(scheme.buildMessageToSign(signed, now)))
		if scheme.PerMember {
			writeField(whole.Request, location, v.provider.Fields.getMemberPrefix(i), signature)
		} else if body := location.replace(whole, signature); body != nil {
			whole.Body = body
		} else {
			writeField(whole.Request, location, "", signature)
		}
	}
}
