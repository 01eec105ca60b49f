package pathguard

import (
	"path"
	"slices"
	"strings"
)

// trimFormatSuffix drops the suffix that Rails and others read as a format, as in /hook.json.
func trimFormatSuffix(normalized string) string {
	return strings.TrimSuffix(normalized, path.Ext(normalized))
}

const (
	scriptSuffix    = ".php"
	frontController = "/index" + scriptSuffix
)

// listInterpretations returns the paths, in normal form, that an app may take a request's path for.
func listInterpretations(requestPath string) []string {
	normalized := normalizePath(requestPath)
	found := []string{normalized}
	// An app that routes on the path as sent sees /hook;/../x as /hook.
	if before, _, ok := strings.Cut(requestPath, ";"); ok {
		found = append(found, normalizePath(before))
	}
	before, rest, ok := strings.Cut(normalized, scriptSuffix)
	if !ok {
		return found
	}
	// PHP runs the script whatever follows it, and a framework routes on the rest,
	// below the script's directory or from the top.
	script := before + scriptSuffix
	dir := path.Dir(script)
	found = append(found, script)
	if rest != "" {
		found = append(found, path.Join(dir, rest), path.Join("/", rest))
	}
	if strings.HasSuffix(script, frontController) && (rest == "" || dir != "/") {
		found = append(found, dir)
	}
	return found
}

// Canonicalize returns one form for all the aliases of a path. It drops only the
// usual formats, since /hooks/example.com and /hooks/example.org are different paths.
func Canonicalize(requestPath string) string {
	normalized := trimFrontController(requestPath)
	if slices.Contains([]string{".json", ".xml", ".html"}, path.Ext(normalized)) {
		return trimFormatSuffix(normalized)
	}
	return normalized
}

// trimFrontController returns a path in normal form, less any /index.php.
func trimFrontController(text string) string {
	return normalizePath(strings.Replace(normalizePath(text)+"/", frontController+"/", "/", 1))
}

// normalizePath drops what some server or framework ignores: letter case, path
// parameters, dot segments, and trailing slashes, dots and spaces.
func normalizePath(text string) string {
	text = strings.ToLower(strings.ReplaceAll(text, `\`, "/"))
	if strings.Contains(text, ";") {
		segments := strings.Split(text, "/")
		for i, segment := range segments {
			segments[i], _, _ = strings.Cut(segment, ";")
		}
		text = strings.Join(segments, "/")
	}
	if !strings.HasPrefix(text, "/") {
		text = "/" + text
	}
	text = strings.TrimRightFunc(path.Clean(text), func(r rune) bool { return r <= ' ' || r == '.' || r == '/' })
	if text == "" {
		return "/"
	}
	return text
}
