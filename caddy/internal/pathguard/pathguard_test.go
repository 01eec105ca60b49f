package pathguard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPathGuard(t *testing.T) {
	for pattern, c := range map[string]struct{ guarded, unguarded []string }{
		"/hook": {
			[]string{
				"/hook", "/HOOK", "//hook", "/x/../hook", "/%68ook", "/x%2F..%2Fhook", "/hook/", "/hook//",
				"/hook.json", "/hook.json/",
				"/hook;x", "/hook;x/y", "/hook.json;x", "/x/..;/hook",
				"/hook.", "/hook%20", "/hook%0a", "/x%5C..%5Chook",
				"/index.php/hook", "/index.php/hook.json", "/index.phphook", "/public/index.php/hook", "/app.php/hook/",
				"/hook.php", "/hook.php/x", "/hook/index.php", "/hook/index.php/x",
			},
			[]string{
				"/", "/hooks", "/hook/x", "/hook-2", "/x/hook", "/index.php", "/index.php/hook/x",
				"/hook/other.php", "/hook.d/x",
			},
		},
		"/hook/": {[]string{"/hook", "/hook/", "/hook.json"}, []string{"/hook/x"}},
		"/hook.php": {
			[]string{"/hook.php/x", "/hook.php/", "/hook.php/a.php/b", "/Hook.PHP;x"},
			[]string{"/hook", "/hook2.php"},
		},
		"/shop/hook": {
			[]string{"/shop/index.php/hook", "/index.php/shop/hook", "/shop;v=1/hook"},
			[]string{"/shop", "/hook"},
		},
		"/index.php/hook": {[]string{"/index.php/hook", "/hook"}, []string{"/index.php"}},
		"/":               {[]string{"/", "/index.php"}, []string{"/favicon.ico", "/.env", "/index.php/page", "/page"}},
		"/hooks/*": {
			[]string{"/hooks/a", "/hooks/a/b", "/index.php/hooks/a", "/hooks;x/a"},
			[]string{"/hooksa", "/a"},
		},
		"/hooks/*/in": {[]string{"/hooks/a/in", "/hooks/a/in/", "/hooks/a/in.json"}, []string{"/hooks/a/out"}},
	} {
		guard, err := New(caddy.Context{}, pattern)
		require.NoError(t, err)
		ctx := context.WithValue(t.Context(), caddy.ReplacerCtxKey, caddy.NewReplacer())
		matchPath := func(path string) Score {
			return guard.Match(httptest.NewRequestWithContext(ctx, http.MethodPost, "http://shop.example"+path, nil))
		}
		for _, path := range c.guarded {
			assert.NotEqual(t, NoMatch, matchPath(path), "%s must guard %s", pattern, path)
		}
		for _, path := range c.unguarded {
			assert.Equal(t, NoMatch, matchPath(path), "%s must not guard %s", pattern, path)
		}
	}
}
