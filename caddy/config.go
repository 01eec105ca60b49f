package posterncaddy

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddy-postern/postern/verifier"
)

// Config is one endpoint's settings.
type Config struct {
	// Who sends the webhooks, such as `stripe`. Required.
	Provider string `json:"provider"`
	// The name that owns the stored events. The default is the provider's.
	Name string `json:"name,omitempty"`
	// The name that the endpoint had before. It takes over that name's events, and still
	// recognises their duplicates. Keep it for as long as `remember`.
	RenamedFrom string `json:"renamed_from,omitempty"`
	// The path to guard, along with the other spellings that frameworks send to
	// the same code. `*` works as in the path matcher. Other requests go to the
	// next handler. Without a path, every request that reaches the handler is guarded.
	Path string `json:"path,omitempty"`

	// The scheme of the provider `custom`.
	Custom *verifier.Custom `json:"custom,omitempty"`
	// The provider's own settings, such as `topics` for `aws-sns`.
	Settings map[string][]string `json:"settings,omitempty"`
	// The URL as the provider has it, where that is signed and is not what Caddy
	// sees. An origin alone keeps the request's path.
	PublicURL string `json:"public_url,omitempty"`

	// The signing secrets or public keys. All providers need one, except
	// `aws-sns`, `app-store`, `google-pubsub`, and `custom` with the algorithm `none`.
	Secrets []Secret `json:"secrets,omitempty"`
	// How far the signed time may be from now, either way. The default is the
	// provider's: mostly 5m, and none where retries keep their first time.
	Tolerance *caddy.Duration `json:"tolerance,omitempty"`
	// The addresses or CIDR ranges that may call, checked against Caddy's client
	// IP. `published` stands for the provider's own list. The default is any.
	AllowIPs []string `json:"allow_ips,omitempty"`
	// The largest body in bytes, before and after gzip is undone. The default is
	// 10 MiB, or the provider's own limit where that is higher.
	MaxBody int64 `json:"max_body,omitempty"`
	// Answer a request that has no Authorization header with a Basic challenge. Twilio
	// and Amazon SNS send the credentials in their URL only after one. The app checks them.
	ChallengeBasic bool `json:"challenge_basic,omitempty"`
	// Deliver only live, or only test, events. The default is both.
	Livemode *bool `json:"livemode,omitempty"`
	// The types of which only the first event for each object is delivered.
	OncePerObject []string `json:"once_per_object,omitempty"`

	// The default target. Its `events` and `when` apply before every target's own,
	// and its queue options are the defaults for the other targets.
	TargetOptions
	// More apps that get the endpoint's events, each with its own queue.
	Targets []*Target `json:"targets,omitempty"`
	// The types for which the sender gets the app's own answer: `["*"]` for all,
	// `["off"]` for none. The default is none, unless apps check a time that
	// Postern cannot renew.
	Inline []string `json:"inline,omitempty"`
	// Lets the answer wait for the first attempt. The default for Stripe is 3s
	// for `checkout.session.completed`.
	Wait *Wait `json:"wait,omitempty"`

	// How long a finished event's body and the app's replies are kept. The default is 7d.
	Keep caddy.Duration `json:"keep,omitempty"`
	// How long a finished event's ID and audit row are kept. The default is 31d.
	Remember caddy.Duration `json:"remember,omitempty"`

	// The key for the provider's API: for backfills from Stripe, GitHub, Paddle and GoCardless,
	// and for Stripe's `refresh`. With several secrets, its label says which of them it belongs with.
	APIKey *Secret `json:"api_key,omitempty"`
	// The API's base URL. The default is the provider's live API. For GitHub it is required, and names the webhook.
	APIURL string `json:"api_url,omitempty"`
	// How often to fetch the events that never came. The default is never.
	BackfillEvery caddy.Duration `json:"backfill_every,omitempty"`
	// For Stripe, `live_account` or `test_account`: the secret is for the account's own events in that mode.
	// A backfill needs it until the secret has verified a webhook, and fails if the webhooks contradict it.
	BackfillScope string `json:"backfill_scope,omitempty"`

	// Verify and record, but enforce nothing: every request goes to the app as it came,
	// and the sender gets the app's answer. It is for trying Postern on live traffic.
	Observe bool `json:"observe,omitempty"`
	// The longest that the endpoint may receive nothing before that is a problem. The default is no limit.
	ExpectEvery caddy.Duration `json:"expect_every,omitempty"`

	// Where the directive was written, for error messages.
	Source Source `json:"source,omitempty"`
}

// A Target is an app that gets an endpoint's events, with its own queue, retries and health.
type Target struct {
	// The name that owns its deliveries. Required.
	Name string `json:"name"`
	TargetOptions
	// Where the target was written, for error messages.
	Source Source `json:"source,omitempty"`
}

// TargetOptions say which events a target gets, and how.
type TargetOptions struct {
	// The routes that take an event to the app. If an endpoint has none and no
	// targets, every event goes inline to the next handler.
	Deliver caddyhttp.RouteList `json:"deliver,omitempty"`
	// The event types to deliver; `*` is a wildcard. The default is all.
	Events []string `json:"events,omitempty"`
	// A CEL expression that an event must match, over `body`, `headers`, `query`,
	// `path`, `event.id` and `event.type`. The default matches all.
	When string `json:"when,omitempty"`
	// Secrets that sign the deliveries in place of the provider's. A label ties
	// one to the events that the endpoint's secret with that label verified.
	SignWith []Secret `json:"sign_with,omitempty"`
	// The types whose `data.object` is replaced with its present state before each attempt.
	Refresh []string `json:"refresh,omitempty"`

	// The time before the first attempt. The default is none.
	Delay *caddy.Duration `json:"delay,omitempty"`
	// The most attempts at once. The default is 4.
	Concurrency int `json:"concurrency,omitempty"`
	// The most attempts in a period, evenly spaced. The default is no limit.
	Rate *Rate `json:"rate,omitempty"`
	// Dotted JSON paths, of which the first that has a value is the order key, or
	// `["off"]`. The default is the provider's: for Stripe the customer, or else the object.
	OrderBy []string `json:"order_by,omitempty"`
	// The time allowed for one attempt. By default an attempt makes room for another
	// after 60s, and its answer is awaited for 15m.
	Timeout caddy.Duration `json:"timeout,omitempty"`
	// The statuses that mean the app took the event; 2 stands for 2xx, which is the default.
	Success []int `json:"success,omitempty"`
	// How long an event is retried before it is dead. The default is 72h.
	RetryFor caddy.Duration `json:"retry_for,omitempty"`
}

// A Secret is one signing secret.
type Secret struct {
	// The secret, or better an `{env.*}` or `{file.*}` placeholder, which keeps it
	// out of config dumps. Surrounding whitespace is trimmed.
	Value string `json:"value"`
	// A name such as `live`. Give an old and a new secret the same label, and either may
	// sign an event that the other verified. Secrets with different labels never do.
	Label string `json:"label,omitempty"`
	// Where the secret was written, for error messages.
	Source Source `json:"source,omitempty"`
}

// Wait says which answers wait for the first attempt.
type Wait struct {
	// The longest wait. Zero is none.
	Duration caddy.Duration `json:"duration"`
	// The event types that wait. The default is all.
	Types []string `json:"types,omitempty"`
}

// A Rate is a number of attempts in a period.
type Rate struct {
	// How many attempts may start in the period.
	Attempts int `json:"attempts"`
	// The period.
	Per caddy.Duration `json:"per"`
}

// A Source is a file and line. Secrets are read long after the Caddyfile is, so
// their errors could not otherwise name the place.
type Source string

func (s Source) inBrackets() string {
	if s == "" {
		return ""
	}
	return " (" + string(s) + ")"
}
