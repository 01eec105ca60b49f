package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUnsignedRequestReachesTheAppUnderNoSpelling(t *testing.T) {
	t.Parallel()
	spellings := []string{
		"/hook", "/hook?x=1", "/hook/", "/hook.json", "/hook;x", "/index.php/hook", "/index.php/hook/",
		"/HOOK", "//hook", "/x/../hook", "/%68ook", "/x%2F..%2Fhook",
		"/script.php", "/script.php/", "/script.php/x", "/script.php/x/y",
	}
	root := t.TempDir()
	writeFile(t, root, "index.php", "")

	for name, neighbours := range map[string]func(proxy string) string{
		"reverse_proxy": func(proxy string) string { return proxy },
		"handle":        func(proxy string) string { return lines(block("handle /hook*", proxy), block("handle", proxy)) },
		"route":         func(proxy string) string { return block("route", proxy) },
		"try_files":     func(proxy string) string { return lines("root * "+root, "try_files {path} /index.php", proxy) },
		"handle_errors": func(proxy string) string { return lines("error 404", block("handle_errors", proxy)) },
	} {
		t.Run("beside "+name, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			s := startServer(t,
				neighbours(app.proxy()),
				endpoint(app.target()),
				endpointAt("/script.php", "name script", otherSecret.option()))

			for _, path := range spellings {
				assert.Equal(
					t,
					"401 missing_header",
					s.send(newEvent("evt_1").request().unsigned().at(path)).outcome(),
					path,
				)
				assert.Equal(t, "405 method_not_allowed", s.send(get(path)).outcome(), path)
			}

			s.expect(fromApp, get("/page").withHeader("X-Page", "yes"))
			assert.Contains(t, app.next().Header, "X-Page", "the page view is the first request at the app")
		})
	}
}

func TestSignedEventKeepsItsSpelling(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)

	for id, path := range map[string]string{
		"evt_slash": "/hook/", "evt_format": "/hook.json", "evt_matrix": "/hook;x", "evt_script": "/index.php/hook",
	} {
		e := newEvent(id)
		s.expect(accepted, e.request().at(path))
		assert.Equal(t, path, app.expect(e).RequestURI)
	}
}

func TestOtherRoutesAreUntouched(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, endpoint(app.target()), `respond /health "fine"`, app.proxy())

	s.expect("200 fine", get("/health"))
	for _, path := range []string{"/", "/hook/settings", "/hooks", "/hooked", "/api/hook", "/index.php/page"} {
		r := newEvent("evt_1").request().unsigned().at(path)
		s.expect(fromApp, r)
		d := app.next()
		assert.Equal(t, path, d.RequestURI)
		assert.Equal(t, r.body, d.body)
		assert.NotContains(t, d.Header, "Postern-Endpoint")
	}
}

func TestNamedMatcherIsTakenAsWritten(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t,
		"@woo query wc-api=wc_stripe",
		"@exact path /hook",
		endpointAt("@woo", "name woo", mainSecret.option(), app.target()),
		endpointAt("@exact", "name exact", otherSecret.option(), app.target()),
		`respond "page"`)
	e := newEvent("evt_1")

	s.expect("401 missing_header", e.request().unsigned().at("/?wc-api=wc_stripe"))
	s.expect("401 missing_header", e.request().unsigned().at("/hook"))
	s.expect("200 page", get("/"))
	s.expect("200 page", get("/hook.json"))

	s.expect(accepted, e.request().at("/?wc-api=wc_stripe"))
	app.expect(e)
}

func TestMoreSpecificEndpointWins(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"general first", "specific first"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			// A request that also met the other endpoint of its pair would fail
			// there, since their secrets differ.
			endpoints := []string{
				endpointAt("/hook", "name plain", mainSecret.option()),
				endpointAt("/hook.json", "name json", otherSecret.option()),
				endpointAt("/hooks/*", "name any", mainSecret.option()),
				endpointAt("/hooks/stripe", "name one", otherSecret.option()),
			}
			if order == "specific first" {
				slices.Reverse(endpoints)
			}
			s := startServer(t, lines(endpoints...), app.proxy())

			for _, route := range []struct {
				path, endpoint string
				secret         secret
			}{
				{"/hook", "plain", mainSecret},
				{"/hook.xml", "plain", mainSecret},
				{"/hook.json", "json", otherSecret},
				{"/hooks/github", "any", mainSecret},
				{"/hooks/stripe", "one", otherSecret},
			} {
				e := newEvent("evt_" + route.path)
				s.expect(fromApp, e.request().at(route.path).signedBy(route.secret))
				assert.Equal(t, route.endpoint, app.expectSignedBy(route.secret, e).Header.Get("Postern-Endpoint"))
			}
		})
	}
}
