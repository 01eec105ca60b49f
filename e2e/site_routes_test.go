package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

const (
	shopHookPath = "/shop" + hookPath
	// homePage keeps the request that follows a reload from the app.
	homePage = "respond / home"
)

// describeRequest returns the parts of a request that the sites below change.
func describeRequest(d *delivery) string {
	return fmt.Sprint(d.RequestURI, " ", d.Header["X-Tenant"], d.Header["X-Internal"], d.Header["X-Up"])
}

func TestTheAppGetsThePathAndHeadersOfTheSitesOwnRoute(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ site, expected string }{
		"handle_path": {
			lines(block("handle_path /blog/*", "request_header X-Tenant blog", "reverse_proxy APP"),
				block("handle_path /shop/*", "reverse_proxy APP"), block("handle", "respond 404")),
			"/hook?a=1 [] [forged] []",
		},
		"an upstream with a placeholder": {
			lines(block("map {host} {backend}", "default APP"), block("handle_path /shop/*", "reverse_proxy {backend}")),
			"/hook?a=1 [] [forged] []",
		},
		"request_header": {
			lines("request_header X-Tenant shop", "request_header -X-Internal", "reverse_proxy APP"),
			"/shop/hook?a=1 [shop] [] []",
		},
		"rewrite and header_up": {
			lines("@shop path_regexp shop ^/(\\w+)/", "rewrite @shop /index.php?route={path}&{query}",
				block("reverse_proxy APP", "header_up X-Up {re.shop.1}")),
			"/index.php?route=%2Fshop%2Fhook&a=1 [] [forged] [shop]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			site := lines(homePage, strings.ReplaceAll(c.site, "APP", "localhost:"+harness.Port(app.addr)))
			s := startServer(t, site)
			newRequest := func(id string) request {
				return newEvent(id).request().at(shopHookPath+"?a=1").withHeader("X-Internal", "forged")
			}
			s.expect(fromApp, newRequest("evt_before"))
			assert.Equal(t, c.expected, describeRequest(app.next()), "without Postern")

			for option, outcome := range map[string]string{"observe": fromApp, "inline": fromApp, "wait 0": accepted} {
				s.load(site, endpointAt(shopHookPath, mainSecret.option(), app.target(), option))
				s.expect(outcome, newRequest("evt_"+option[:4]))
				d := app.next()
				assert.Equal(t, c.expected, describeRequest(d), option)
				assert.NoError(t, d.verify(mainSecret.value()), option)
			}
		})
	}
}

func TestTheSitesRouteToOneAppDoesNotApplyToAnother(t *testing.T) {
	t.Parallel()
	shop, billing := startApp(t), startApp(t)
	site := block("handle_path /shop/*", "request_header X-Tenant shop", shop.proxy())
	s := newServer(t)
	for option, outcome := range map[string]string{"observe": fromApp, "wait 0": accepted} {
		s.load(site, endpointAt(shopHookPath, mainSecret.option(), billing.target(), option))
		s.expect(outcome, newEvent("evt_"+option[:4]).request().at(shopHookPath))
		assert.Equal(t, "/shop/hook [] [] []", describeRequest(billing.next()), option)
	}
}

func TestTheSitesRouteDoesNotRemovePosternsHeaders(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)
	for id, site := range map[string]string{
		"evt_request_header": lines("request_header -Postern-*", app.proxy()),
		"evt_header_up":      block(app.proxy(), "header_up -Postern-*"),
	} {
		s.load(homePage, site, endpoint(app.target()))
		s.accept(newEvent(id))
		assert.Equal(t, id, app.next().Header.Get("Postern-Event-Id"))
	}
}

func TestAnEventThatFitsNoSiteDoesNotGetAnotherSitesHeaders(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)
	newSite := func(host, tenant string) string {
		return lines("@"+host+" host "+host, block("handle @"+host,
			endpoint(app.target()), "request_header X-Tenant "+tenant, app.proxy()))
	}
	s.start(homePage, newSite("a.test", "a"), newSite("127.0.0.1", "b"))
	s.postern("pause", "stripe")
	e := newEvent("evt_1")
	s.accept(e)

	s.reload(homePage, newSite("a.test", "a"), newSite("b.test", "b"))
	s.postern("resume", "stripe")

	assert.Contains(t, s.logged(match{"msg": "delivery failed"}).Field("reason"), "several sites")
	s.reload(homePage, newSite("a.test", "b"), newSite("b.test", "b"))
	assert.Equal(t, "b", app.expect(e).Header.Get("X-Tenant"), "sites that agree need no choice")
}

func TestDeliverIsNotChangedByTheSitesRoute(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, block("handle_path /shop/*", "request_header X-Tenant shop", app.proxy()),
		endpointAt(shopHookPath, mainSecret.option(), block("deliver", app.proxy())))
	s.expect(accepted, newEvent("evt_1").request().at(shopHookPath))
	assert.Equal(t, "/shop/hook [] [] []", describeRequest(app.next()))
}

func TestPlaceholdersKeepTheirValuesFromArrival(t *testing.T) {
	t.Parallel()
	app, s := newApp(t), newServer(t)
	newSite := func(pattern string) string {
		return lines(block("@hook", "path_regexp t "+pattern, "header_regexp key Authorization ^Bearer.(.+)$"),
			endpointAt("@hook", mainSecret.option(), block("deliver",
				block(app.proxy(), "header_up X-Seen {re.t.1}|{re.key.1}|{http.request.local.port}"))))
	}
	s.start(newSite("^/hooks/(.+)$"))
	e := newEvent("evt_1")
	s.expect(accepted, e.request().at("/hooks/%7Benv.HOME%7D").withHeader("Authorization", "Bearer "+secretMark))

	s.stop()
	s.start(newSite("^/(hooks)/.+$"))
	app.start()

	assert.Equal(t, "{env.HOME}|"+secretMark+"|"+harness.Port(s.Addr), app.expect(e).Header.Get("X-Seen"))
	assert.NotContains(t, s.postern("backup", "-"), secretMark)
}

func TestOneTargetsHeaderChangeDoesNotReachAnother(t *testing.T) {
	t.Parallel()
	changing, plain := startApp(t), startApp(t)
	s := startServer(t, endpoint(
		block(
			"deliver",
			`request_header X-Tag ".+" changed`,
			changing.proxy(),
		),
		block("target plain", plain.target(), "delay 20ms"),
	))
	for i := range 20 {
		if i == 10 {
			s.load(homePage, endpoint("inline", block("target plain", plain.target())),
				`request_header X-Tag ".+" changed`, changing.proxy())
		}
		e := newEvent(fmt.Sprint("evt_", i))
		assert.Equal(t, http.StatusOK, s.send(e.request().withHeader("X-Tag", "original")).code)
		assert.Equal(t, "changed", changing.expect(e).Header.Get("X-Tag"))
		assert.Equal(t, "original", plain.expect(e).Header.Get("X-Tag"))
	}
}

func TestSignWithWithholdsTheSendersCredentials(t *testing.T) {
	t.Parallel()
	shop, analytics := startApp(t), startApp(t)
	s := startServer(
		t,
		endpoint(
			shop.target(),
			block("target analytics", analytics.target(), "sign_with {env."+string(otherSecret)+"}"),
		),
	)
	e := newEvent("evt_1")

	s.expect(accepted, e.request().withHeader("Authorization", "Basic YTpi").withHeader("Cookie", "a=b"))

	assert.Equal(t, "Basic YTpi", shop.expect(e).Header.Get("Authorization"))
	header := analytics.expectSignedBy(otherSecret, e).Header
	assert.NotContains(t, header, "Authorization")
	assert.NotContains(t, header, "Cookie")
}

func TestARedirectFromTheAppIsReportedWithItsLocation(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	e := newEvent("evt_1")
	s.accept(e)

	app.expect(
		e,
	).answerWith(
		reply{
			status: http.StatusFound,
			header: http.Header{"Location": {"https://shop.example/login?key=" + secretMark}},
		},
	)

	const expected = "the app answered 302, a redirect to https://shop.example/login?..."
	assert.Equal(t, expected, s.logged(match{"msg": "delivery failed"}).Field("reason"))
	assert.Contains(t, s.postern("show", e.id), "https://shop.example/login")
}

func TestAFallbackPageOfTheSiteDoesNotGetDeliveries(t *testing.T) {
	t.Parallel()
	app, root := startApp(t), t.TempDir()
	writeFile(t, root, "index.html", "home")
	s := startServer(t, "root * "+root, "try_files {path} /index.html", app.proxy(), endpoint(app.target()))
	s.accept(newEvent("evt_1"))
	assert.Equal(t, hookPath, app.next().RequestURI)
}
