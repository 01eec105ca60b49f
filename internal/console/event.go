package console

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
)

type eventContent struct {
	operate.Detail
	User  User
	Shown shownBody
}

var eventPage = newPage[eventContent]("event.html")

func (v *visit) event() error {
	query, err := v.query(v.params)
	if err != nil {
		return err
	}
	details, err := v.operator.Show(v.r.Context(), query)
	if err != nil {
		return err
	}
	if len(details) > 1 {
		return v.redirect(linkWith("events", v.params))
	}
	content := eventContent{Detail: details[0], User: v.user}
	if v.user.HideBodies {
		content.Request = nil
		for i := range content.Timeline {
			content.Timeline[i].Reply = ""
		}
	} else if content.Body == operate.BodyStored {
		body, err := v.operator.Body(v.r.Context(), operate.Query{Seq: content.Seq})
		if err != nil {
			return err
		}
		content.Shown = showBody(&event.Message{Header: content.Request.Header, Body: body})
	}
	return eventPage.render(v, http.StatusOK, content)
}

// download sends the exact bytes, as a type that neither a browser nor Caddy's
// `templates` will interpret, under a name that the sender had no say in.
func (v *visit) download() error {
	if v.user.HideBodies {
		return errBodiesHidden
	}
	query, err := v.query(v.params)
	if err != nil {
		return err
	}
	body, err := v.operator.Body(v.r.Context(), query)
	if err != nil {
		return err
	}
	name := "event.body"
	if query.Seq != 0 {
		name = fmt.Sprintf("event-%d.body", query.Seq)
	}
	header := v.w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", `attachment; filename="`+name+`"`)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = v.w.Write(body) // fails only if the browser has left
	return nil
}
