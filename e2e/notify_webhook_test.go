package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// routingKey has the 32 characters of a PagerDuty integration key.
const routingKey = secretMark + "0123456789012345678901"

func readJSONBody(t *testing.T, request *delivery) gjson.Result {
	t.Helper()
	require.Equal(t, "application/json", request.Header.Get("Content-Type"))
	require.True(t, gjson.ValidBytes(request.body))
	assert.NotContains(t, string(request.body), payloadMark)
	return gjson.ParseBytes(request.body)
}

func buildPagerDutyOption(receiver *app) string {
	return "notify pagerduty+http://" + receiver.addr + "/v2/enqueue?routing_key=" + routingKey
}

// expectPagerDutyEvent requires the next request to be an Events API v2 event with this action.
func expectPagerDutyEvent(t *testing.T, receiver *app, action string) gjson.Result {
	t.Helper()
	request := receiver.next()
	assert.Equal(t, "/v2/enqueue", request.RequestURI)
	event := readJSONBody(t, request)
	require.Equal(t, action, event.Get("event_action").Str)
	assert.Equal(t, routingKey, event.Get("routing_key").Str)
	assert.NotEmpty(t, event.Get("dedup_key").Str)
	if action == "trigger" {
		assert.NotEmpty(t, event.Get("payload.summary").Str)
		assert.NotEmpty(t, event.Get("payload.source").Str)
		assert.Equal(t, "critical", event.Get("payload.severity").Str)
		assert.NotContains(t, event.Get("payload").Raw, secretMark)
	}
	return event
}

func TestEachChatServiceGetsItsOwnFormat(t *testing.T) {
	t.Parallel()
	app, teams, ntfy, discord, googleChat := startApp(t), startApp(t), startApp(t), startApp(t), startApp(t)
	teams.answerAll(http.StatusAccepted)
	const teamsURI = "/invoke?sp=%2Ftriggers%2Fmanual%2Frun&sig=" + secretMark
	s := newServer(t).withGlobal(
		"notify teams+http://"+teams.addr+teamsURI,
		"notify ntfy+http://:tk_"+secretMark+"@"+ntfy.addr+"/alerts",
		"notify discord+http://"+discord.addr+"/"+secretMark+"?thread_id=7",
		"notify googlechat+http://"+googleChat.addr+"/messages?token="+secretMark,
	)
	s.start(endpoint(app.target(), shortRetry))
	s.acceptUntilDead(app, newEvent("evt_dead"))
	const expectedText = `^Postern on .*: dead_events is open \(stripe\)\. 1 event is dead.*caddy postern list`

	request := teams.next()
	assert.Equal(t, teamsURI, request.RequestURI)
	body := readJSONBody(t, request)
	text := body.Get("text")
	assert.Regexp(t, expectedText, text.Str)
	assert.Equal(t, "dead_events", body.Get("kind").Str, "a custom flow still gets the default fields")
	assert.Equal(t, "message", body.Get("type").Str)
	assert.JSONEq(t, `[{
		"contentType": "application/vnd.microsoft.card.adaptive",
		"contentUrl": null,
		"content": {
			"$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
			"type": "AdaptiveCard",
			"version": "1.2",
			"body": [{"type": "TextBlock", "wrap": true, "text": `+text.Raw+`}]
		}
	}]`, body.Get("attachments").Raw)

	request = ntfy.next()
	assert.Equal(t, "/alerts", request.RequestURI)
	assert.Equal(t, text.Str, request.Header.Get("X-Title")+". "+string(request.body))
	assert.Equal(t, "high", request.Header.Get("X-Priority"))
	username, password, _ := request.BasicAuth()
	assert.Equal(t, ":tk_"+secretMark, username+":"+password)

	request = discord.next()
	assert.Equal(t, "thread_id=7&wait=true", request.URL.RawQuery)
	assert.Equal(t, text.Str, readJSONBody(t, request).Get("content").Str)

	assert.JSONEq(t, `{"text": `+text.Raw+`}`, readJSONBody(t, googleChat.next()).Raw)

	s.postern("discard", "--state", "dead", "--yes")
	request = ntfy.next()
	assert.Equal(t, "No dead events are left.", string(request.body))
	assert.NotContains(t, request.Header, "X-Priority")
}

func TestPagerDutyResolvesOnlyTheAlertThatTheProblemTriggered(t *testing.T) {
	t.Parallel()
	pagerDuty := startApp(t)
	pagerDuty.answerAll(http.StatusAccepted)
	// The installations have the same endpoint name and routing key, as staging and production might.
	installations := map[string]*server{}
	for range 2 {
		app := startApp(t)
		s := newServer(t).withGlobal(buildPagerDutyOption(pagerDuty))
		s.start(endpoint(app.target(), shortRetry))
		s.acceptUntilDead(app, newEvent("evt_dead"))
		trigger := expectPagerDutyEvent(t, pagerDuty, "trigger")
		assert.Contains(t, trigger.Get("payload.summary").Str, "dead_events is open (stripe)")
		installations[trigger.Get("dedup_key").Str] = s
	}
	require.Len(t, installations, 2)

	for dedupKey, s := range installations {
		s.stop()
		s.restart()
		s.postern("discard", "--state", "dead", "--yes")
		assert.Equal(t, dedupKey, expectPagerDutyEvent(t, pagerDuty, "resolve").Get("dedup_key").Str)
	}
}

func TestTheTestMessageTriggersAndResolvesAPagerDutyAlert(t *testing.T) {
	t.Parallel()
	pagerDuty := startApp(t)
	s := newServer(t).withGlobal(buildPagerDutyOption(pagerDuty))
	s.start(endpoint(startApp(t).target()))

	s.postern("notify", "--test")
	trigger := expectPagerDutyEvent(t, pagerDuty, "trigger")
	resolve := expectPagerDutyEvent(t, pagerDuty, "resolve")
	assert.Equal(t, trigger.Get("dedup_key").Str, resolve.Get("dedup_key").Str)

	s.withGlobal("notify pagerduty+http://" + pagerDuty.addr + "/v2/enqueue")
	assert.ErrorContains(t, s.validate(endpoint(startApp(t).target())), "add ?routing_key=<key>")
}
