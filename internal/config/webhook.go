package config

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Webhook is where alerts are sent.
type Webhook struct {
	URL string
	Key []byte // signs them; nil if the secret is missing on this machine
}

// minWebhookKey is the least that Standard Webhooks allows, in bytes.
const minWebhookKey = 24

func webhookShape(w *Webhook) shape {
	var address *url.URL
	var secret string
	useSecret := func(p place) {
		if secret == "" {
			return
		}
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if w.Key = key; err != nil || len(key) < minWebhookKey {
			p.fail("the secret must be whsec_ and then at least %d random bytes in base64, as from openssl rand -base64 32", minWebhookKey)
		}
	}
	return object(
		required("url", webURL(&address), "Gets a POST for each threshold that a tenant reaches."),
		optional("secret_env", secretEnv(&secret).then(useSecret), "The environment variable that holds the signing secret, whsec_ and base64."),
		optional("secret_file", secretFile(&secret).then(useSecret), "The file that holds the signing secret."),
	).then(exactlyOne("secret_env", "secret_file")).then(func(place) { w.URL = address.String() })
}

func thresholdsShape(l *core.Limit) shape {
	var texts []string
	return several(&texts, text).then(func(place) { l.NotifyAt = strings.Join(texts, ",") })
}

func (c *Config) checkWebhook(p place) {
	notifies := func(l core.Limit) bool { return l.NotifyAt != "" }
	for _, policy := range c.Policies {
		if c.Webhook == nil && slices.ContainsFunc(policy.Limits, notifies) {
			p.at("policies").at(policy.Name).warn("has notify_at, but the file has no webhook, so its alerts wait in the queue %s", core.AlertQueue)
		}
	}
}
