package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "btcpay",
		Schemes: schemes(bodyHMAC("BTCPay-Sig", "sha256=", Hex)),
		// Each attempt has a new deliveryId.
		Fields: orderedBy(withSearchFields(
			Fields{ID: JSON("originalDeliveryId", "deliveryId"), IDPerType: true, Type: JSON("type")},
			JSON("payment.id", "invoiceId", "payoutId", "paymentRequestId"),
			"invoiceId",
			"metadata.orderId",
			"storeId",
		), "invoiceId"),
		RetryWindow: 2 * time.Hour, SampleType: "InvoiceSettled", Evidence: OfficialDocs,
	})
}
