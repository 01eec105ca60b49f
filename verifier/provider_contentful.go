package verifier

import (
	"slices"
	"strings"
	"time"
)

const (
	contentfulList = "x-contentful-signed-headers"
	contentfulTime = "x-contentful-timestamp"
	// maxContentfulHeaders bounds the work on a list that has not been verified yet.
	maxContentfulHeaders = 100
)

func init() {
	Register(&Provider{
		Name: "contentful",
		Schemes: []Scheme{
			{
				Headers:    []string{"X-Contentful-Signature"},
				Encoding:   Hex,
				Time:       Header(contentfulTime),
				TimeFormat: Milliseconds,
				Message: []Field{
					Method,
					Literal("\n"),
					computedFromURL(contentfulPath),
					Literal("\n"),
					Computed(contentfulHeaders),
					Literal("\n"),
					Body,
				},
				Screen:         screenContentful,
				Algorithm:      hmacSHA256,
				CompleteSample: func(v *View) { v.Header.Set(contentfulList, contentfulList+","+contentfulTime) },
			},
		},
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(Header("X-Contentful-Idempotency-Key"), Header("X-Contentful-Topic")),
				JSON("sys.id"),
				"sys.space.sys.id",
			),
			qualifyID(
				JSON("sys.id"),
				selectSegment(Header("X-Contentful-Topic"), ".", 1),
				JSON("sys.space.sys.id"),
			),
		),
		// App functions and actions are signed in the same way, and have no topic.
		Inspect:     markUntypedSynchronous,
		Methods:     anyMethod,
		RetryWindow: time.Hour,
		SampleType:  "ContentManagement.Entry.publish",
		Evidence:    OfficialSDK,
	})
}

// contentfulNames returns the signed headers' names in order, or none if there are too many.
func contentfulNames(v *View) []string {
	list := v.Header.Get(contentfulList)
	if strings.Count(list, ",") >= maxContentfulHeaders {
		return nil
	}
	return slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToLower(list), ",")))
}

func screenContentful(v *View) *Refusal {
	names := contentfulNames(v)
	switch {
	case !slices.Contains(names, contentfulList) || !slices.Contains(names, contentfulTime):
		return newRefusal(MalformedHeader, "%s must list itself and the timestamp", contentfulList)
	case slices.ContainsFunc(names, func(name string) bool { return len(v.Header.Values(name)) > 1 }):
		return newRefusal(MalformedHeader, "a signed header is repeated")
	}
	return nil
}

func contentfulHeaders(v *View) string {
	var pairs []string
	for _, name := range contentfulNames(v) {
		if values := v.Header.Values(name); len(values) > 0 {
			pairs = append(pairs, name+":"+values[0])
		}
	}
	return strings.Join(pairs, ";")
}

// contentfulPath follows the SDK, which escapes the query, and then the whole once more.
func contentfulPath(v *View) []byte {
	_, rawURL, _ := strings.Cut(v.URL, "://")
	rawURL, query, _ := strings.Cut(rawURL, "?")
	_, path, _ := strings.Cut(rawURL, "/")
	if query != "" {
		path += "?" + string(appendEscaped(nil, query, ""))
	}
	return appendEscaped([]byte("/"), path, ";,/?:@&=+$#")
}
