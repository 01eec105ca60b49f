package verifier

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

// The limits on fetching. A provider has one or two keys at a time, so
// legitimate traffic needs a few fetches in all.
const (
	fetchTimeout        = 5 * time.Second
	maxFetchSize        = 64 << 10
	maxCachedURLs       = 64
	fetchBurst          = 5
	fetchInterval       = 6 * time.Second
	failureCacheTTL     = time.Minute
	certificateCacheTTL = 24 * time.Hour
	// A bare key has no dates of its own, so its withdrawal shows only on fetching it again.
	keyCacheTTL = time.Hour
)

// A Client fetches from a provider's own hosts, within limits that forged
// requests cannot raise. It is safe for concurrent use.
type Client struct {
	http     *http.Client
	limiter  *rate.Limiter
	fetching singleflight.Group
	// Failures have a cache of their own, so that forgeries cannot push real keys out.
	successes *lru.Cache[string, fetchResult]
	failures  *lru.Cache[string, fetchResult]
}

type fetchResult struct {
	fetchedAt   time.Time
	certificate *x509.Certificate
	keys        []jose.JSONWebKey
	err         error
}

var sharedClient = NewClient(http.DefaultTransport)

// NewClient returns a client that connects through transport.
func NewClient(transport http.RoundTripper) *Client {
	successes, _ := lru.New[string, fetchResult](maxCachedURLs) // fails only for a size below 1
	failures, _ := lru.New[string, fetchResult](maxCachedURLs)
	return &Client{
		http: &http.Client{
			Transport:     transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		limiter: rate.NewLimiter(rate.Every(fetchInterval), fetchBurst), successes: successes, failures: failures,
	}
}

// Fetch gets a URL that the caller has checked, or posts JSON to it if there is a body.
// Its errors leave the URL out, which may hold a token.
func (c *Client) Fetch(rawURL string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	if body != nil {
		request.Method, request.Header["Content-Type"] = http.MethodPost, []string{"application/json"}
	}
	response, err := c.http.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, urlErr.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", request.URL.Host, response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxFetchSize))
}

// A fetchSource is a resource to fetch. description names it in errors, and parse reads it.
type fetchSource struct {
	description, address string
	body                 []byte
	parse                func(content []byte) (fetchResult, error)
}

// fetchCached fetches only what is older than maxAge, and keeps to the old copy if that
// fails. Its error is a Busy refusal, so that the provider tries again.
func (c *Client) fetchCached(from fetchSource, maxAge time.Duration) (fetchResult, error) {
	name := from.address + " " + computeShortHash(from.body)
	known, isKnown := c.successes.Get(name)
	if isKnown && time.Since(known.fetchedAt) < maxAge {
		return known, nil
	}
	fresh, err, _ := c.fetching.Do(name, func() (any, error) { return c.load(name, from) })
	switch {
	case err == nil:
		return fresh.(fetchResult), nil
	case isKnown:
		return known, nil
	default:
		return fetchResult{}, newRefusal(Busy, "the signing %s could not be fetched: %v", from.description, err)
	}
}

func (c *Client) load(name string, from fetchSource) (result fetchResult, err error) {
	if failure, ok := c.failures.Get(name); ok && time.Since(failure.fetchedAt) < failureCacheTTL {
		return fetchResult{}, failure.err
	}
	if !c.limiter.Allow() {
		return fetchResult{}, errors.New("too many unknown certificates and keys have been asked for")
	}
	content, err := c.Fetch(from.address, from.body)
	if err == nil {
		result, err = from.parse(content)
	}
	result.fetchedAt, result.err = time.Now(), err
	if err != nil {
		c.failures.Add(name, result)
	} else {
		c.successes.Add(name, result)
	}
	return result, err
}

func parseCertificate(content []byte) (result fetchResult, err error) {
	block, _ := pem.Decode(content)
	if block == nil {
		return result, errors.New("it is not PEM")
	}
	result.certificate, err = x509.ParseCertificate(block.Bytes)
	return result, err
}

// CertifiedKey returns the key of the certificate at a URL that the caller has checked, if accept agrees.
func (c *Client) CertifiedKey(rawURL string, accept func(*x509.Certificate) bool) (*rsa.PublicKey, error) {
	result, err := c.fetchCached(
		fetchSource{description: "certificate", address: rawURL, parse: parseCertificate},
		certificateCacheTTL,
	)
	if err != nil {
		return nil, err
	}
	certificate := result.certificate
	key, isRSA := certificate.PublicKey.(*rsa.PublicKey)
	now := time.Now()
	if !isRSA || now.Before(certificate.NotBefore) || now.After(certificate.NotAfter) || !accept(certificate) {
		return nil, newRefusal(SignatureMismatch, "the signing certificate has expired, or is not the provider's")
	}
	return key, nil
}

// A KeySet is where a provider publishes JSON Web Keys.
type KeySet struct {
	// URL is fixed by the provider. Body, if set, is posted to it.
	URL  string
	Body []byte
	// Convert, if set, makes a JWKS of an answer in another form.
	Convert func(answer []byte) []byte
}

func (s KeySet) parse(content []byte) (fetchResult, error) {
	if s.Convert != nil {
		content = s.Convert(content)
	}
	var set jose.JSONWebKeySet
	if json.Unmarshal(content, &set) != nil || set.Keys == nil {
		return fetchResult{}, errors.New("the answer is not a set of JSON Web Keys")
	}
	return fetchResult{keys: set.Keys}, nil
}

// validKeyID keeps untrusted input out of requests to the provider.
var validKeyID = regexp.MustCompile(`^[\w-]{1,128}$`)

// Key returns the public key that has an ID. An unknown one may be new, so
// the set is then fetched again, but not more than once a minute.
func (c *Client) Key(set KeySet, id string) (crypto.PublicKey, error) {
	if !validKeyID.MatchString(id) {
		return nil, newRefusal(SignatureMismatch, "the token names no key")
	}
	for _, maxAge := range []time.Duration{keyCacheTTL, failureCacheTTL} {
		result, err := c.fetchCached(
			fetchSource{description: "key", address: set.URL, body: set.Body, parse: set.parse},
			maxAge,
		)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(result.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id && key.IsPublic() })
		if i >= 0 {
			return result.keys[i].Key, nil
		}
	}
	return nil, newRefusal(SignatureMismatch, "the token's key is not one that the provider uses now")
}
