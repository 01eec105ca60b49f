// Package vectors reads test requests that carry the verdicts of providers' own SDKs.
package vectors

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/caddy-postern/postern/verifier"
)

// settings are what the SDK was told beside the secret.
type settings struct {
	BundleID    string      `json:"bundle_id"`
	Environment string      `json:"environment"`
	AppAppleID  json.Number `json:"app_apple_id"`
	PublicKey   string      `json:"public_key"`
	Audience    string      `json:"audience"`
	Email       string      `json:"email"`
	APIKey      string      `json:"api_key"`
}

// A Vector is one request, and the verdict that it got at the time Now.
type Vector struct {
	Provider    string      `json:"-"`
	Name        string      `json:"name"`
	Secret      string      `json:"secret"`
	EndpointID  string      `json:"endpoint_id"`
	Given       settings    `json:"settings"`
	Now         int64       `json:"now"`
	Method      string      `json:"method"`
	URL         string      `json:"url"`
	FirstHeader [][2]string `json:"headers_before"`

	Headers map[string]string `json:"headers"`
	Body    []byte            `json:"body_base64"`

	Accept    bool     `json:"accept"`
	EventID   string   `json:"event_id"`
	EventIDs  []string `json:"event_ids"`
	EventType string   `json:"event_type"`
	Handshake bool     `json:"handshake"`
	Response  string   `json:"sdk_response_body"`
	// Quirk marks a verdict that a sound verifier may reverse.
	Quirk bool `json:"sdk_quirk"`
}

// Request returns a new copy of the request.
func (v *Vector) Request() *verifier.Request {
	request := &verifier.Request{Method: v.Method, URL: v.URL, Header: http.Header{}, Body: v.Body}
	for _, pair := range v.FirstHeader {
		request.Header.Add(pair[0], pair[1])
	}
	for name, value := range v.Headers {
		request.Header.Add(name, value)
	}
	request.Plain() // as a server does, it inflates a gzipped body
	return request
}

// Settings returns what the provider needs beside the secret.
func (v *Vector) Settings() map[string][]string {
	switch {
	case v.EndpointID != "":
		return map[string][]string{"endpoint_id": {v.EndpointID}}
	case v.Provider == "aws-sns":
		return map[string][]string{"topics": {"arn:aws:sns:us-east-1:123456789012:example"}}
	case v.Provider == "app-store":
		return map[string][]string{
			"bundle_id":    {v.Given.BundleID},
			"environment":  {v.Given.Environment},
			"app_apple_id": {v.Given.AppAppleID.String()},
		}
	case v.Provider == "braintree":
		return map[string][]string{"public_key": {v.Given.PublicKey}}
	case v.Provider == "google-pubsub":
		return map[string][]string{"service_accounts": {v.Given.Email}, "audience": {v.Given.Audience}}
	case v.Provider == "livekit":
		return map[string][]string{"issuer": {v.Given.APIKey}}
	default:
		return nil
	}
}

// Options returns what a verifier needs to judge as the SDK does. Linear's SDK allows
// one minute, which is less than Postern's default because it would refuse retries.
func (v *Vector) Options() verifier.Options {
	options := verifier.Options{Secrets: []verifier.Secret{{Value: v.Secret}}, Settings: v.Settings()}
	if v.Provider == "linear" {
		options.Tolerance = time.Minute
	}
	return options
}

// Read returns the vectors in dir that are not quirks, and those in the directory
// that POSTERN_VECTORS names, which holds examples that may not be redistributed.
func Read(dir string) ([]Vector, error) { return read(dir, false) }

// Quirks returns the vectors that Read leaves out.
func Quirks(dir string) ([]Vector, error) { return read(dir, true) }

func read(dir string, quirks bool) (all []Vector, err error) {
	for _, dir := range []string{dir, os.Getenv("POSTERN_VECTORS")} {
		if dir == "" {
			continue
		}
		names, _ := filepath.Glob(filepath.Join(dir, "*.json")) // the pattern is fixed
		if len(names) == 0 {
			return nil, fmt.Errorf("%s holds no vectors", dir)
		}
		for _, name := range names {
			var file struct {
				Provider string
				Cases    []Vector
			}
			raw, err := os.ReadFile(name)
			if err == nil {
				err = json.Unmarshal(raw, &file)
			}
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", name, err)
			}
			for _, vector := range file.Cases {
				vector.Provider = file.Provider
				if vector.Quirk == quirks {
					all = append(all, vector)
				}
			}
		}
	}
	return all, nil
}
