package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const consolePath = "/postern"

// consoleSite skips basic_auth, whose password hash would be most of what is timed.
const consoleSite = `vars operator bench
postern_console ` + consolePath + ` {
	user {vars.operator}
}`

// An operation is one question that an operator asks.
type operation struct {
	name string
	// ask returns the answer, or an error's text: some right answers are errors.
	ask func(context.Context, *server) string
	// want keeps a fast wrong answer from being timed.
	want *regexp.Regexp
}

// A search is one filter of a list. Want is a pattern in its first page.
type search struct{ filter, value, note, want string }

// some and none are patterns for a list that has events and one that has not.
const some, none = `evt_\d+`, `No \w* ?events|"events":\[\]`

func searches(h *history) []search {
	at := func(serial int) string { return h.received(serial).Std().Format(time.RFC3339) }
	oldest := h.eventID(0)
	return []search{
		{"endpoint", sideEndpoint, "a side one", some},
		{"state", "delivered", "most", some},
		{"state", "pending", "the newest", some},
		{"state", "dead", "scattered", h.eventID(5)},
		{"state", "discarded", "none", none},
		{"type", "invoice.paid", "common", some},
		{"type", scatteredType, "scattered", h.eventID(6)},
		{"type", rareType, "the oldest", oldest},
		{"type", "*.deauthorized", "a wildcard, the oldest", oldest},
		{"type", "no.such.type", "none", none},
		{"since", "1d", "the newest", some},
		{"since", at(2 * h.count), "none", none},
		{"until", at(20), "the oldest", oldest},
		{"until", "30d", "none", none},
		{"secret", newLabel, "most", some},
		{"secret", oldLabel, "the oldest", some},
		{"secret", "unused", "none", none},
		{"object", scatteredCustomer, "scattered", h.eventID(7)},
		{"object", earlyCustomer, "the oldest", oldest},
		{"object", "cus_nobody", "none", none},
	}
}

func everyOperation(h *history) []operation {
	oldest := h.eventID(0)
	return append([]operation{
		scrape("GET /metrics"),
		command("--help (the cost of starting any command)", "Usage", "--help"),
		command("status", `(?m)^shop +\d+ +\d+ +[1-9]`, "status"),
		command(
			"status --endpoint",
			`(?s)shop: .*\d+ delivered.*secret old +last verified`,
			"status",
			"--endpoint",
			mainEndpoint,
		),
		command("show: the oldest", oldest+": delivered", "show", oldest),
		command("show: unknown", "never seen", "show", "evt_unknown"),
		command("list", some, "list"),

		call("status", "status", `200.*"name":"shop".*"delivered":[1-9]`),
		call("event: the oldest", "event?id="+oldest, `200.*"state":"delivered"`),
		call("event: unknown", "event?id=evt_unknown", "404.*never seen"),
		call("body: the oldest", "body?id="+oldest, "200.*"+earlyCustomer),
		call("events", "events", "200.*"+some),

		page("overview", "", "200.*Overview.*"+mainEndpoint),
		page("endpoint", "view=endpoint&endpoint="+mainEndpoint, "200.*"+oldLabel),
		page("event: the oldest", "view=event&id="+oldest, "200.*"+earlyCustomer),
		page("event: unknown", "view=event&id=evt_unknown", "404.*never seen"),
		page("body: the oldest", "view=body&id="+oldest, "200.*"+earlyCustomer),
		page("search: the oldest", "view=search&q="+oldest, "303"),
		page("confirm a replay of the oldest", "view=replay&id="+oldest, "200.*Replay 1 event"),
		page("confirm a replay of the dead", "view=replay&state=dead", `200.*Replay \d+ events`),
		page("confirm a discard of the dead", "view=discard&state=dead", `200.*Discard \d+ events`),
		page("events", "view=events", "200.*"+some),
	}, searchOperations(searches(h))...)
}

// textOperations are apart from the others, because a search that reads every body takes far longer.
func textOperations(h *history) []operation {
	return searchOperations([]search{
		{"text", "clover", "in every body", some},
		{"text", scatteredCustomer, "scattered", h.eventID(7)},
		{"text", strings.ToUpper(earlyCustomer), "the oldest, in another case", h.eventID(0)},
		{"text", "in no body", "none", none},
	})
}

// searchOperations makes each search by the command, the admin API and the console.
func searchOperations(searches []search) (all []operation) {
	for _, s := range searches {
		name, query, expected := s.filter+": "+s.note, s.filter+"="+url.QueryEscape(s.value), "200.*("+s.want+")"
		all = append(all, command("list --"+name, s.want, "list", "--"+s.filter, s.value),
			call("events by "+name, "events?"+query, expected), page("events by "+name, "view=events&"+query, expected))
	}
	return all
}

// call makes a request to the admin API. Want begins with its status code.
func call(name, path, want string) operation {
	return operation{
		name: "admin API " + name,
		want: regexp.MustCompile("(?s)^" + want),
		ask: func(ctx context.Context, s *server) string {
			return fetch(ctx, http.MethodGet, "http://"+s.Admin+"/postern/"+path)
		},
	}
}

// page fetches a console page. Want begins with its status code.
func page(name, query, want string) operation {
	return operation{
		name: "console " + name,
		want: regexp.MustCompile("(?s)^" + want),
		ask: func(ctx context.Context, s *server) string {
			return fetch(ctx, http.MethodGet, s.URL(consolePath+"?"+query))
		},
	}
}

// command runs `caddy postern args...` as a process.
func command(name, want string, args ...string) operation {
	return operation{name: name, want: regexp.MustCompile(want), ask: func(ctx context.Context, s *server) string {
		output, err := s.Postern(ctx, args...)
		if err != nil {
			return fmt.Sprint(output.Stderr, "\n", ctx.Err())
		}
		return output.Stdout
	}}
}

func scrape(name string) operation {
	// Without its last use, the slow part of a scrape may have timed out.
	want := regexp.MustCompile(`secret_last_used_timestamp_seconds\{endpoint="shop",secret="old"\} [1-9]`)
	return operation{name: name, want: want, ask: func(ctx context.Context, s *server) string {
		return fetch(ctx, http.MethodGet, "http://"+s.Admin+"/metrics")
	}}
}
