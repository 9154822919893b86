package api

import (
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	v1          = "/api/v1"
	openAPIPath = v1 + "/openapi.json"
)

// routes is filled in by init. As a plain initializer it would be an initialization cycle, because the OpenAPI
// route reads routes.
var routes []*route

func init() {
	const (
		app       = v1 + "/app/{app}"
		endpoint  = app + "/endpoint/{endpoint}"
		message   = app + "/msg/{message}"
		eventType = v1 + "/event-type/{eventType}"

		source      = v1 + "/source/{source}"
		destination = source + "/destination/{destination}"
		receipt     = source + "/receipt/{receipt}"
		tenant      = source + "/tenant/{tenant}"

		operator = manage.Operate
		viewAll  = manage.ViewAll
		view     = manage.ViewBase
		edit     = manage.ManageEndpoint
		attempt  = manage.CreateAttempts
	)
	sending := []*route{
		op("send", "POST /send/{app}/{eventType}", manage.Publish, 202, send, "Publish the body as a message").makingMessage(sendLimit),
		batchRoute(),
		op("createMessage", "POST "+app+"/msg", manage.Publish, 202, createMessage, "Publish a message").makingMessage(createLimit),
		op("listMessages", "GET "+app+"/msg", view, 200, listMessages, "List messages"),
		op("getMessage", "GET "+message, view, 200, getMessage, "Get a message"),
		op("deletePayload", "DELETE "+message+"/content", operator, 204, deletePayload, "Erase a message's payload"),
		op("deletePayloads", "POST "+app+"/msg/bulk-expunge", operator, 200, deletePayloads, "Erase several messages' payloads").inSeveralTransactions(),
		op("deleteAllPayloads", "POST "+app+"/msg/expunge-all-contents", operator, 202, deleteAllPayloads, "Erase all of an application's payloads"),

		op("createApplication", "POST "+v1+"/app", operator, 200, createApplication, "Create an application").orCreated(),
		op("listApplications", "GET "+v1+"/app", viewAll, 200, listApplications, "List applications"),
		op("getApplication", "GET "+app, view, 200, getApplication, "Get an application"),
		op("putApplication", "PUT "+app, operator, 200, putApplication, "Replace or create an application").orCreated(),
		op("patchApplication", "PATCH "+app, operator, 200, patchApplication, "Change an application"),
		op("deleteApplication", "DELETE "+app, operator, 204, deleteApplication, "Delete an application and all that it has"),

		op("createEndpoint", "POST "+app+"/endpoint", edit, 201, createEndpoint, "Create an endpoint"),
		op("listEndpoints", "GET "+app+"/endpoint", view, 200, listEndpoints, "List endpoints"),
		op("getEndpoint", "GET "+endpoint, view, 200, getEndpoint, "Get an endpoint"),
		op("putEndpoint", "PUT "+endpoint, edit, 200, putEndpoint, "Replace or create an endpoint").orCreated(),
		op("patchEndpoint", "PATCH "+endpoint, edit, 200, patchEndpoint, "Change, enable or disable an endpoint"),
		op("deleteEndpoint", "DELETE "+endpoint, edit, 204, deleteEndpoint, "Delete an endpoint"),
		op("getSecret", "GET "+endpoint+"/secret", manage.ViewEndpointSecret, 200, getSecret, "Get an endpoint's secret"),
		op("rotateSecret", "POST "+endpoint+"/secret/rotate", manage.ManageEndpointSecret, 200, rotateSecret, "Rotate an endpoint's secret"),
		op("getHeaders", "GET "+endpoint+"/headers", view, 200, getHeaders, "Get an endpoint's custom headers"),
		op("putHeaders", "PUT "+endpoint+"/headers", edit, 204, putHeaders, "Replace an endpoint's custom headers"),
		op("patchHeaders", "PATCH "+endpoint+"/headers", edit, 204, patchHeaders, "Add and remove custom headers"),
		op("getTLS", "GET "+endpoint+"/tls", view, 200, getTLS, "Get an endpoint's own certificates, without the key"),
		op("putTLS", "PUT "+endpoint+"/tls", edit, 204, putTLS, "Replace an endpoint's CA and client certificate"),
		op("deleteTLS", "DELETE "+endpoint+"/tls", edit, 204, deleteTLS, "Remove an endpoint's CA and client certificate"),
		op("getOAuth", "GET "+endpoint+"/oauth", view, 200, getOAuth, "Get an endpoint's OAuth settings, without the secret"),
		op("putOAuth", "PUT "+endpoint+"/oauth", edit, 204, putOAuth, "Replace an endpoint's OAuth client credentials"),
		op("deleteOAuth", "DELETE "+endpoint+"/oauth", edit, 204, deleteOAuth, "Remove an endpoint's OAuth client credentials"),

		op("getStats", "GET "+endpoint+"/stats", view, 200, getStats, "Count an endpoint's deliveries"),
		op("listEndpointDeliveries", "GET "+endpoint+"/msg", view, 200, listEndpointDeliveries, "List an endpoint's deliveries"),
		op("listMessageDeliveries", "GET "+message+"/endpoint", view, 200, listMessageDeliveries, "List a message's deliveries"),
		op("listEndpointAttempts", "GET "+app+"/attempt/endpoint/{endpoint}", view, 200, listEndpointAttempts, "List an endpoint's attempts"),
		op("listMessageAttempts", "GET "+app+"/attempt/msg/{message}", view, 200, listMessageAttempts, "List a message's attempts"),
		op("getAttempt", "GET "+message+"/attempt/{attempt}", view, 200, getAttempt, "Get an attempt"),
		op("deleteResponse", "DELETE "+message+"/attempt/{attempt}/content", operator, 204, deleteResponse, "Erase an attempt's response"),

		op("resend", "POST "+message+"/endpoint/{endpoint}/resend", attempt, 202, resend, "Attempt a delivery once more"),
		op("skip", "POST "+message+"/endpoint/{endpoint}/skip", attempt, 204, skip, "Abandon a delivery, so that an ordered endpoint goes on"),
		op("recover", "POST "+endpoint+"/recover", attempt, 202, replay(store.Recover), "Send held and abandoned deliveries"),
		op("replayMissing", "POST "+endpoint+"/replay-missing", attempt, 202, replay(store.ReplayMissing), "Send held deliveries"),
		op("retryNow", "POST "+endpoint+"/retry-now", attempt, 202, retryNow, "Attempt now what waits for a retry"),
		op("bulkReplay", "POST "+endpoint+"/bulk-replay", attempt, 202, bulkReplay, "Send deliveries again, also delivered ones"),
		op("countBulkReplay", "GET "+endpoint+"/bulk-replay", attempt, 200, countBulkReplay, "Count what a bulk replay would send"),
		op("sendExample", "POST "+endpoint+"/send-example", attempt, 202, sendExample, "Send a test message to one endpoint").makingMessage(nil),

		op("createEventType", "POST "+v1+"/event-type", operator, 201, createEventType, "Add an event type to the catalogue"),
		op("listEventTypes", "GET "+v1+"/event-type", view, 200, listEventTypes, "List event types"),
		op("getEventType", "GET "+eventType, view, 200, getEventType, "Get an event type"),
		op("putEventType", "PUT "+eventType, operator, 200, putEventType, "Replace or create an event type").orCreated(),
		op("patchEventType", "PATCH "+eventType, operator, 200, patchEventType, "Change an event type"),
		op("deleteEventType", "DELETE "+eventType, operator, 204, deleteEventType, "Archive or remove an event type"),
		op("importEventTypes", "POST "+v1+"/event-type/import/openapi", operator, 200, importEventTypes, "Import the webhooks of an OpenAPI document").
			inSeveralTransactions().withBodyUpTo(manage.MaxImportBytes),

		op("createToken", "POST "+v1+"/auth/app-portal-access/{app}", operator, 200, createToken, "Make an application's token and portal link"),
		op("expireTokens", "POST "+v1+"/auth/app/{app}/expire-all", operator, 204, expireTokens, "Revoke an application's tokens"),
		op("logout", "POST "+v1+"/auth/logout", view, 204, logout, "Revoke the calling token"),
	}
	for _, r := range sending {
		r.sends = true
	}
	routes = append(sending,
		op("listSources", "GET "+v1+"/source", viewAll, 200, listSources, "List sources"),
		op("getSource", "GET "+source, viewAll, 200, getSource, "Get a source"),
		op("listRefusals", "GET "+source+"/refusal", viewAll, 200, listRefusals, "List the requests that this node has lately refused"),
		op("getHandshake", "GET "+source+"/handshake", operator, 200, getHandshake, "Get the unverified tokens that handshakes have offered this node"),

		op("listTenants", "GET "+source+"/tenant", viewAll, 200, listTenants, "List a source's tenants"),
		op("getTenant", "GET "+tenant, viewAll, 200, getTenant, "Get a tenant, without its secrets"),
		op("putTenant", "PUT "+tenant, operator, 200, putTenant, "Replace a tenant's secrets, or create it").orCreated(),
		op("deleteTenant", "DELETE "+tenant, operator, 204, deleteTenant, "Withdraw a tenant's secrets"),

		op("listReceipts", "GET "+source+"/receipt", viewAll, 200, listReceipts, "List a source's verified requests"),
		op("getReceipt", "GET "+receipt, viewAll, 200, getReceipt, "Get a receipt, by its id or the sender's"),
		op("eraseRequest", "DELETE "+receipt+"/content", operator, 204, eraseRequest, "Erase a queued request"),
		op("resendWebhook", "POST "+receipt+"/destination/{destination}/resend", operator, 202, resendWebhook, "Send a queued webhook again"),
		op("discardWebhook", "POST "+receipt+"/destination/{destination}/discard", operator, 204, discardWebhook, "Give up one delivery"),

		op("listDestinations", "GET "+source+"/destination", viewAll, 200, listDestinations, "List a source's destinations"),
		op("getDestination", "GET "+destination, viewAll, 200, getDestination, "Get a destination"),
		op("patchDestination", "PATCH "+destination, operator, 200, patchDestination, "Pause or resume a destination"),
		op("replayDestination", "POST "+destination+"/replay", operator, 202, replayDestination, "Send stored webhooks again"),
		op("countReplay", "GET "+destination+"/replay", viewAll, 200, countReplay, "Count what a replay would send"),
		op("moveBacklog", "POST "+destination+"/move", operator, 202, moveBacklog, "Give the unsent webhooks to another destination"),

		op("listAudit", "GET "+v1+"/audit", viewAll, 200, listAudit, "List who changed what, and who read a secret"),
		op("getTask", "GET "+v1+"/background-task/{task}", viewAll, 200, getTask, "Get the progress of a recover, a replay, a move or an erase"),
		op("health", "GET "+v1+"/health", public, 204, health, "Tell whether the store works"),
		op("openAPI", "GET "+openAPIPath, public, 200, openAPI, "Get this document"),
	)
}
