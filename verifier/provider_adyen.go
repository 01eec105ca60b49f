package verifier

import (
	"slices"
)

const adyenItem = "NotificationRequestItem."

var (
	adyenSignedPaths = []string{
		adyenItem + "pspReference",
		adyenItem + "originalReference",
		adyenItem + "merchantAccountCode",
		adyenItem + "merchantReference",
		adyenItem + "amount.value",
		adyenItem + "amount.currency",
		adyenItem + "eventCode",
		adyenItem + "success",
	}
	// adyenSigned is all that Adyen's signature covers.
	adyenSigned = Join(":", jsonFields(adyenSignedPaths...)...)
)

// Older integrations need this body, and newer ones ignore it.
var adyenAccepted = newTextReply("[accepted]")

func init() {
	Register(&Provider{
		Name: "adyen",
		Schemes: []Scheme{{
			InBody: jsonFields(adyenItem + "additionalData.hmacSignature"), PerMember: true, Encoding: Base64,
			Message: []Field{adyenSigned}, Algorithm: hmacSHA256, Key: Decoded(Hex), Screen: screenAdyen,
		}},
		// A later item with the same ID can carry news in any field, such as a dispute's status.
		Fields: Fields{
			Members:       "notificationItems",
			ID:            Join(":", JSON(adyenItem+"pspReference"), JSON(adyenItem+"eventCode")),
			Content:       Member,
			FormerContent: adyenSigned,
			Type:          JSON(adyenItem + "eventCode"),
			MemberRelated: jsonFields(adyenItem+"pspReference", adyenItem+"originalReference",
				adyenItem+"merchantReference"),
			MemberOrder: JSON(adyenItem+"originalReference", adyenItem+"pspReference"),
		},
		Acknowledgement: adyenAccepted,
		RetryWindow:     30 * day,
		SampleType:      "AUTHORISATION",
		SampleBody: `{"live":"false","notificationItems":[{"NotificationRequestItem":` +
			`{"amount":{"currency":"EUR","value":2000},` +
			`"merchantAccountCode":"Sample","merchantReference":"sample","success":"true"}}]}`,
		Evidence: OfficialSDK,
	})
}

func screenAdyen(v *View) *Refusal {
	// An object or an array would read as empty, and so pass under a signature over nothing.
	isContainer := func(path string) bool {
		value := v.Value(path)
		return len(value) > 0 && (value[0] == '[' || value[0] == '{')
	}
	if v.JSON(adyenSignedPaths[0]) == "" || slices.ContainsFunc(adyenSignedPaths, isContainer) {
		return newRefusal(SignatureMismatch, "an item has no pspReference, or a signed field that is not plain")
	}
	return nil
}
