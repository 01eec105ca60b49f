package verifier_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

func TestCustomCanStandInForKnownProviders(t *testing.T) {
	declared := map[string]verifier.Custom{
		"github": {Header: "X-Hub-Signature-256", Prefix: "sha256=", EventID: "header:X-GitHub-Delivery"},
		"paddle": {Header: "Paddle-Signature", Item: "h1", Separator: ";", Timestamp: "item:ts", Signed: []string{"timestamp", ":", "body"}, EventID: "json:event_id"},
		"slack":  {Header: "X-Slack-Signature", Prefix: "v0=", Timestamp: "header:X-Slack-Request-Timestamp", Signed: []string{"text:v0:", "timestamp", ":", "body"}, EventID: "json:event_id"},
		"square": {Header: "X-Square-Hmacsha256-Signature", Encoding: "base64", Signed: []string{"url", "body"}, EventID: "json:event_id"},
		"svix": {
			Header: "Svix-Signature", Prefix: "v1,", Separator: " ", Encoding: "base64", KeyEncoding: "base64", KeyPrefix: "whsec_",
			Timestamp: "header:Svix-Timestamp", Signed: []string{"header:Svix-Id", ".", "timestamp", ".", "body"}, EventID: "header:Svix-Id",
		},
		"qstash":  {Header: "Upstash-Signature", Algorithm: "jwt-hs256", BodyClaim: "body", Encoding: "base64url", Issuer: []string{"Upstash"}},
		"livekit": {Header: "Authorization", Algorithm: "jwt-hs256", BodyClaim: "sha256", Encoding: "base64", EventID: "json:id"},
		"sendgrid": {
			Header: "X-Twilio-Email-Event-Webhook-Signature", Algorithm: "ecdsa-sha256", Encoding: "base64",
			Signed: []string{"header:X-Twilio-Email-Event-Webhook-Timestamp", "body"},
		},
	}
	all, err := vectors.Read("testdata")
	require.NoError(t, err)
	judged := 0
	for _, v := range all {
		custom, ok := declared[v.Provider]
		if !ok {
			continue
		}
		provider, err := custom.Provider()
		require.NoError(t, err)
		checker, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: v.Secret}}})
		require.NoError(t, err)
		envelope, _, err := judge(checker, v.Request(), time.Unix(v.Now, 0))
		require.Equal(t, v.Accept, err == nil, "%s: %s: %v", v.Provider, v.Name, err)
		judged++
		if v.Accept {
			assert.Equal(t, v.EventID, envelope.ID)
		}
	}
	assert.Greater(t, judged, 50)
}

func TestUnsafeOrIncompleteDeclarationsAreRefused(t *testing.T) {
	for cause, custom := range map[string]verifier.Custom{
		"name the header":                     {},
		"must include body":                   {Header: "X", Signed: []string{"url"}},
		"must include timestamp":              {Header: "X", Timestamp: "header:T"},
		"must say where":                      {Header: "X", Signed: []string{"timestamp", "body"}},
		"needs the item option":               {Header: "X", Timestamp: "item:t"},
		`"hmac-sha256"?`:                      {Header: "X", Algorithm: "hmacsha256"},
		"the other parts":                     {Header: "X", Signed: []string{"Body"}},
		"not a place":                         {Header: "X", EventID: "id"},
		"none signs nothing; remove header":   {Header: "X", Algorithm: "none"},
		"remove either it":                    {Token: "query:t", Algorithm: "hmac-sha256"},
		"the secret itself goes under secret": {Token: "hunter2"},
		"stored and logged":                   {Token: "json:id", EventID: "json:id"},
		"only algorithm jwt-hs256":            {Header: "X", Issuer: []string{"acme"}},
		"its own claims; remove signed":       {Header: "X", Algorithm: "jwt-hs256", Signed: []string{"body"}},
		"add url to signed":                   {Header: "X", Methods: []string{"GET"}},
		"use handshake":                       {Header: "X", Methods: []string{"HEAD"}},
		"events come by POST":                 {Header: "X", Handshakes: []verifier.CustomHandshake{{Method: "POST"}}},
		"events come by GET":                  {Token: "query:t", Methods: []string{"GET"}, Handshakes: []verifier.CustomHandshake{{Method: "get"}}},
		"events have query:t too":             {Token: "query:t", Handshakes: []verifier.CustomHandshake{{Method: "POST", Echo: "query:t"}}},
		"from 200 to 299":                     {Header: "X", Reply: &verifier.CustomReply{Status: 500}},
		"a path in each member":               {Header: "X", Batch: "events", EventID: "header:X-Id"},
		"signs nothing":                       {Header: "X", Algorithm: "token", Encoding: "hex"},
	} {
		_, err := custom.Provider()
		assert.ErrorContains(t, err, cause)
	}
}
