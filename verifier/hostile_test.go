package verifier_test

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

var otherKeyrings = sync.OnceValues(func() (keyrings [mostSecrets]vectors.Keyring, err error) {
	for i := 0; i < mostSecrets && err == nil; i++ {
		keyrings[i], err = vectors.NewKeyring()
	}
	return keyrings, err
})

// strangerTo has four secrets, none of which signs what sampleOf's verifier does.
func strangerTo(b *testing.B, name string) *verifier.Verifier {
	keyrings, err := otherKeyrings()
	require.NoError(b, err)
	var options verifier.Options
	for _, keys := range keyrings {
		account, err := keys.At(lookup(b, name))
		require.NoError(b, err)
		options.Settings, options.Secrets = account.Settings, append(options.Secrets, verifier.Secret{Value: account.Secret})
	}
	checker, err := verifier.New(lookup(b, name), options)
	require.NoError(b, err)
	return checker
}

// hostileShapes each make one part of a well-formed request as costly as it can be.
func hostileShapes() map[string]func(*verifier.Request) {
	inObject := func(members string) func(*verifier.Request) {
		return func(r *verifier.Request) {
			r.Body = []byte(strings.Replace(string(r.Body), "{", "{"+members+",", 1))
		}
	}
	inHeaders := func(change func(values []string) []string) func(*verifier.Request) {
		return func(r *verifier.Request) {
			for name, values := range r.Header {
				if name != "Content-Type" {
					r.Header[name] = change(values)
				}
			}
		}
	}
	nest := strings.Repeat("[", mostDepth-10) + strings.Repeat("]", mostDepth-10)
	fields := series(mostFields-5, "&", strings.Repeat("%%78", 29)+"%04d=1")
	escapedKeys := series(largeBody/17, ",", `"\u0061%06d":0`)
	return map[string]func(*verifier.Request){
		"deep-nesting": inObject(series(largeBody/(len(nest)+10), ",", `"%d":`+nest)),
		"many-keys":    inObject(series(largeBody/11, ",", `"%06d":0`)),
		"escaped-keys": inObject(escapedKeys),
		"many-fields": func(r *verifier.Request) {
			r.Body, r.Header["Content-Type"] = []byte(fields), []string{"application/x-www-form-urlencoded"}
		},
		"long-query":  func(r *verifier.Request) { r.URL += "?" + fields },
		"long-GET":    func(r *verifier.Request) { r.Method, r.Body, r.URL = http.MethodGet, nil, r.URL+"?"+fields },
		"many-values": inHeaders(func(values []string) []string { return slices.Repeat(values, largeBody/4/(len(values[0])+10)) }),
		"many-items":  inHeaders(func(values []string) []string { return []string{values[0] + strings.Repeat(",; ", largeBody/9)} }),
		"16-of-each": func(r *verifier.Request) {
			inHeaders(func(v []string) []string { return slices.Repeat(v, 16) })(r)
			inObject(`"a":"` + filler(largeBody-20_000) + `"`)(r)
		},
		"awkward-claims": inHeaders(func(values []string) []string {
			return []string{withClaims(values[0], escapedKeys[:longText*7/10/17*17])}
		}),
	}
}

// withClaims puts more members first in the claims of a header's JWT, if it has one.
func withClaims(value, members string) string {
	parts := strings.Split(value, ".")
	if len(parts) != 3 || !strings.HasPrefix(parts[1], "ey") {
		return value
	}
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1]) // a sample's are valid
	return parts[0] + "." + b64url(append([]byte("{"+members), claims[1:]...)) + "." + parts[2]
}

// BenchmarkHostile sends each shape to every provider, under four secrets that did not sign it, and reports the slowest.
func BenchmarkHostile(b *testing.B) {
	type target struct {
		checker *verifier.Verifier
		sample  *verifier.Request
	}
	var targets []target
	for _, provider := range verifier.Providers() {
		if provider.Name != "paypal" { // it would fetch a certificate
			signer, sample := sampleOf(b, provider.Name)
			targets = append(targets, target{strangerTo(b, provider.Name), subject{b, signer}.sign(sample)})
		}
	}
	shapes := hostileShapes()
	for _, shape := range slices.Sorted(maps.Keys(shapes)) {
		b.Run(shape, func(b *testing.B) {
			// Each provider's best time is the one that the machine's other work disturbed least.
			const tries = 3
			best := map[string]time.Duration{}
			for b.Loop() {
				for _, target := range targets {
					request := *target.sample
					request.Header = request.Header.Clone()
					shapes[shape](&request)
					for range tries {
						started := time.Now()
						receive(target.checker, &request, started)
						name, took := target.checker.Provider().Name, time.Since(started)
						best[name] = min(cmp.Or(best[name], took), took)
					}
				}
			}
			slowest := slices.MaxFunc(slices.Collect(maps.Keys(best)), func(a, b string) int { return cmp.Compare(best[a], best[b]) })
			b.ReportMetric(best[slowest].Seconds()*1000, slowest+"-ms")
			if best[slowest] > cpuCeiling {
				b.Errorf("%s took %s; the most allowed is %s", slowest, best[slowest], cpuCeiling)
			}
		})
	}
}
