package verifier

import (
	"time"
)

var (
	shopifyTopic = First(Header("X-Shopify-Topic"), Header("Shopify-Topic"))
	// shopifyNestedObject is a global ID, which includes the kind of object.
	shopifyNestedObject = JSON("app_subscription.admin_graphql_api_id", "app_purchase_one_time.admin_graphql_api_id",
		"fulfillment_order.id", "original_fulfillment_order.id", "fulfillment_order_merges.fulfillment_order.id")
)

func init() {
	Register(&Provider{
		Name: "shopify",
		Schemes: schemes(
			bodyHMAC("X-Shopify-Hmac-Sha256", "", Base64),
			bodyHMAC("Shopify-Hmac-Sha256", "", Base64).With(func(s *Scheme) {
				s.Variant, s.ID = "events", Header("Shopify-Webhook-Id")
			}),
		),
		Fields: Fields{
			ID:      Header("X-Shopify-Webhook-Id"),
			Content: Body,
			Type:    shopifyTopic,
			Object:  First(JSON("id", "inventory_item_id", "order_edit.order_id"), shopifyNestedObject),
			Related: append(
				jsonFields("order_id", "order_number", "customer.id", "admin_graphql_api_id"),
				Header("X-Shopify-Shop-Domain"),
			),
			Order: First(
				// A refund, a fulfilment, a return or an edit is ordered with its order, whose key is the bare ID.
				JSON("order_id", "order_edit.order_id", "order.id"),
				qualifyByKind("subscription_contracts", "subscription_contract_id"),
				qualifyID(JSON("id", "token"), omitValues(selectSegment(shopifyTopic, "/", 0), "orders")),
				qualifyByKind("inventory_items", "inventory_item_id"),
				qualifyByKind("customers", "customer_id", "customer.id"),
				qualifyByKind("products", "product_listing.product_id", "scheduled_product_listing.product_id"),
				qualifyByKind("collections", "collection_listing.collection_id"),
				shopifyNestedObject,
				JSON("admin_graphql_api_id"),
			),
		},
		// Flow actions and carrier rates have no topic.
		Inspect: markUntypedSynchronous, RetryWindow: 4 * time.Hour, SampleType: "orders/create", Evidence: OfficialSDK,
	})
}
