package verifier_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

func lookup(t testing.TB, name string) *verifier.Provider {
	t.Helper()
	provider, err := verifier.Lookup(name)
	require.NoError(t, err)
	return provider
}

// judge goes through the steps that intake does.
func judge(checker *verifier.Verifier, request *verifier.Request, now time.Time) (*verifier.Envelope, verifier.Proof, error) {
	proof, err := checker.Verify(request, now)
	if err = errors.Join(checker.CheckHeader(request.Header), err); err != nil {
		return nil, proof, err
	}
	envelope, err := checker.Envelope(request, proof)
	return envelope, proof, err
}

func TestVectors(t *testing.T) {
	all, err := vectors.Read("testdata")
	require.NoError(t, err)
	t.Logf("%d vectors", len(all))
	for _, v := range all {
		t.Run(v.Provider+"/"+v.Name, func(t *testing.T) {
			request, now := v.Request(), time.Unix(v.Now, 0)
			checker, err := verifier.New(lookup(t, v.Provider), v.Options())
			if v.Secret == "" && !v.Accept {
				require.Error(t, err)
				return
			}
			require.NoError(t, err)
			require.Nil(t, checker.Greet(request))
			envelope, proof, err := judge(checker, request, now)
			if !v.Accept {
				require.Error(t, err)
				return
			}
			require.NoError(t, err)
			checkEnvelope(t, &v, envelope)

			// What the app gets a day later must pass then, unless only the provider could make it so.
			if later := now.Add(24 * time.Hour); !proof.Perishable {
				checker.Unsign(request.Header, proof.Variant)
				if proof.URL != "" {
					request.URL = proof.URL
				}
				checker.Sign(request, proof.Variant, proof.Keys, later)
				renewed, err := checker.Verify(request, later)
				require.NoError(t, err)
				assert.Equal(t, proof.Variant, renewed.Variant)
			}
		})
	}
}

func checkEnvelope(t *testing.T, v *vectors.Vector, envelope *verifier.Envelope) {
	t.Helper()
	switch {
	case len(v.EventIDs) > 1:
		assert.Equal(t, v.EventIDs, envelope.MemberIDs)
		assert.Len(t, envelope.Keys, len(v.EventIDs))
	case len(v.EventIDs) == 1:
		assert.Equal(t, v.EventIDs[0], envelope.ID)
	case v.EventID != "":
		assert.Equal(t, v.EventID, envelope.ID)
	}
	if v.EventType != "" {
		assert.Equal(t, v.EventType, envelope.Type)
	}
	assert.Equal(t, v.Handshake, envelope.Reply != nil || envelope.Then != nil)
	if v.Response != "" {
		assert.JSONEq(t, v.Response, envelope.Reply.Body)
	}
}

// Where an SDK checks too little or too much, the verdict is Postern's own.
func TestVerdictsThatDifferFromTheSDKs(t *testing.T) {
	accept := map[string]bool{
		"google-pubsub/another service account":                 false,
		"google-pubsub/alg none above a true RS256 signature":   false,
		"livekit/wrong algorithm: HS512":                        false,
		"qstash/wrong algorithm: HS512":                         false,
		"vonage/one body byte changed":                          false,
		"vonage/wrong body hash":                                false,
		"mercado-pago/body's data.id differs from the query's":  false,
		"mercado-pago/upper-case data.id, signed in lower case": true,
		"easypost/weight written as 16":                         true,
		"elevenlabs/two signatures, ours second":                true,
		"box/timestamp one day old":                             true,
		"cloudinary/timestamp one day old":                      true,
		"contentful/timestamp one day old":                      true,
		"telnyx/timestamp one day old":                          true,
		// These two are the SDK's verdicts, which it reached with more than the secret.
		"cloudinary/account set to SHA-256":          true,
		"plivo/ours is the main account's signature": true,
	}
	quirks, err := vectors.Quirks("testdata")
	require.NoError(t, err)
	for _, v := range quirks {
		name := v.Provider + "/" + v.Name
		if expected, listed := accept[name]; listed {
			checker, err := verifier.New(lookup(t, v.Provider), v.Options())
			require.NoError(t, err)
			_, _, err = judge(checker, v.Request(), time.Unix(v.Now, 0))
			assert.Equal(t, expected, err == nil, "%s: %v", name, err)
			delete(accept, name)
		}
	}
	assert.Empty(t, accept)
}
