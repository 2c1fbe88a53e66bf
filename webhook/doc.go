// Package webhook decides what a pod gets, and serves that decision to the API server.
//
// [Settings] holds the admin's choices. [Settings.Inject] is the decision itself, which does no I/O, so that the
// command line gives the very result of the server. [Run] is the server, and [MutatingWebhooks] and
// [ValidatingWebhooks] tell the API server when to call it.
package webhook
