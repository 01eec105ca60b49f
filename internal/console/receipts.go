package console

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	receiptCookie = "postern_receipt"
	// maxReceipt leaves room in a cookie's 4 KiB for base64.
	maxReceipt = 2800
)

// A receipt is the result of a change, shown once on the page that the change redirects to. It travels
// in a cookie, so any node can show it. The address holds only a token, so a crafted link can claim nothing.
type receipt struct {
	Text string
	// Notes say what was skipped, and give the warnings.
	Notes []string
	// Failure says why the change stopped midway.
	Failure string
	Token   string
}

func (r *receipt) noteSkipped(skipped map[string]int) {
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		r.Notes = append(r.Notes, fmt.Sprintf("Skipped %s: %s.", number(skipped[reason]), reason))
	}
}

func (v *visit) setReceiptCookie(value string, seconds int) {
	http.SetCookie(
		v.w,
		&http.Cookie{
			Name:     receiptCookie,
			Value:    value,
			MaxAge:   seconds,
			HttpOnly: true,
			Secure:   v.r.TLS != nil,
			SameSite: http.SameSiteStrictMode,
		},
	)
}

// finish ends a change by sending the browser to a page that shows its receipt.
func (v *visit) finish(to string, r receipt) error {
	r.Token = rand.Text()[:10]
	encoded, err := json.Marshal(r)
	for ; err == nil && len(encoded) > maxReceipt && len(r.Notes) > 0; encoded, err = json.Marshal(r) {
		r.Notes = r.Notes[:len(r.Notes)-1]
	}
	if err != nil {
		return err
	}
	v.setReceiptCookie(base64.RawURLEncoding.EncodeToString(encoded), 60)
	return v.redirect(to + "&receipt=" + r.Token)
}

// takeReceipt returns the receipt that has the token, or nil. Going back to the page then shows none.
func (v *visit) takeReceipt(token string) (r *receipt) {
	cookie, err := v.r.Cookie(receiptCookie)
	if err != nil || token == "" {
		return nil
	}
	if json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(cookie.Value))).Decode(&r) != nil ||
		r == nil ||
		r.Token != token {
		return nil
	}
	v.setReceiptCookie("", -1)
	return r
}
