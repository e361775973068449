// Package models drives the proxy with OpenAI's and Anthropic's clients. It is a
// module of its own, to keep them out of Penstock's, and holds them at releases
// a quarter of the size of the latest, since every line of them is compiled.
package models

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const config = `
policies:
  llm:
    limits:
      - {name: all, unit: all, limit: 1000000, period: 1d}
      - {name: in, unit: in, limit: 1000000, period: 1d}
      - {name: out, unit: out, limit: 1000000, period: 1d}
routes:
  - path: /v1/messages
    tenant: {header: X-Customer}
    limit: {policy: llm, units: {all: {estimate: 500, json: anthropic}, in: {json: anthropic_input}, out: {json: anthropic_output}}}
  - path: /v1/*
    tenant: {header: X-Customer}
    limit: {policy: llm, units: {all: {estimate: 500, json: openai}, in: {json: openai_input}, out: {json: openai_output}}}
`

// A customer has both clients.
type customer struct {
	*testing.T
	ctx       context.Context
	openAI    openai.Client
	anthropic anthropic.Client
	mock      mock
	hangsUp   bool // after the first event of a stream
}

type stream[T any] interface {
	Next() bool
	Current() T
	Err() error
	Close() error
}

// follow reads a stream, whose first event must arrive before the mock sends another.
func follow[T any](c *customer, s stream[T], each func(T)) {
	if !s.Next() {
		c.Fatal("no first event:", s.Err())
	}
	if each(s.Current()); c.hangsUp {
		s.Close()
	}
	c.mock.resume <- struct{}{}
	for !c.hangsUp && s.Next() {
		each(s.Current())
	}
	testkit.NoError(c, s.Err())
}

// saw checks the total that the client itself has read.
func (c *customer) saw(total int64) {
	if !c.hangsUp && total != inputTokens+outputTokens {
		c.Errorf("the client read %d tokens", total)
	}
}

var (
	chat    = openai.ChatCompletionNewParams{Model: "mock", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hi")}}
	message = anthropic.MessageNewParams{Model: "mock", MaxTokens: 4000}
)

func totalOf(u anthropic.Usage) int64 {
	return u.InputTokens + u.CacheCreationInputTokens + u.CacheReadInputTokens + u.OutputTokens
}

var calls = map[string]func(*customer){
	"chat": func(c *customer) { c.saw(testkit.Must(c.openAI.Chat.Completions.New(c.ctx, chat)).Usage.TotalTokens) },
	"response": func(c *customer) {
		c.saw(testkit.Must(c.openAI.Responses.New(c.ctx, responses.ResponseNewParams{Model: "mock"})).Usage.TotalTokens)
	},
	"message": func(c *customer) { c.saw(totalOf(testkit.Must(c.anthropic.Messages.New(c.ctx, message)).Usage)) },
}

var streams = map[string]func(*customer){
	"chat": func(c *customer) {
		follow(c, c.openAI.Chat.Completions.NewStreaming(c.ctx, chat), func(chunk openai.ChatCompletionChunk) {
			if len(chunk.Choices) == 0 {
				c.Error("got a chunk that was not asked for:", chunk.RawJSON())
			}
		})
	},
	"chat-usage": func(c *customer) {
		asking, total := chat, int64(0)
		asking.StreamOptions.IncludeUsage = openai.Bool(true)
		follow(c, c.openAI.Chat.Completions.NewStreaming(c.ctx, asking), func(chunk openai.ChatCompletionChunk) { total = chunk.Usage.TotalTokens })
		c.saw(total)
	},
	"response": func(c *customer) {
		var total int64
		follow(c, c.openAI.Responses.NewStreaming(c.ctx, responses.ResponseNewParams{Model: "mock"}),
			func(event responses.ResponseStreamEventUnion) { total = event.Response.Usage.TotalTokens })
		c.saw(total)
	},
	"message": func(c *customer) {
		var whole anthropic.Message
		follow(c, c.anthropic.Messages.NewStreaming(c.ctx, message), func(event anthropic.MessageStreamEventUnion) {
			testkit.NoError(c, whole.Accumulate(event))
		})
		c.saw(totalOf(whole.Usage))
	},
}

func TestClientsAreChargedWhatTheModelCounted(t *testing.T) {
	model := mock{resume: make(chan struct{}, 1)}
	upstream := httptest.NewServer(model)
	t.Cleanup(upstream.Close)
	file, addr := testkit.WriteFile(t, "penstock.yaml", config), testkit.FreeAddr(t)
	server := testkit.Serve(t, "--memory", "--config", file)
	testkit.Penstock(t, "proxy", "--listen", addr, "--upstream", upstream.URL, "--server", server.RESP, "--config", file).WaitLog("ready")
	store := testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer store.Close()

	run := func(tenant string, hangsUp bool, call func(*customer)) {
		t.Run(tenant, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
			defer cancel()
			call(&customer{
				T: t, ctx: ctx, mock: model, hangsUp: hangsUp,
				openAI: openai.NewClient(option.WithBaseURL("http://"+addr+"/v1"), option.WithAPIKey("none"),
					option.WithHeader("X-Customer", tenant), option.WithMaxRetries(0)),
				anthropic: anthropic.NewClient(anthropicoption.WithBaseURL("http://"+addr), anthropicoption.WithAPIKey("none"),
					anthropicoption.WithHeader("X-Customer", tenant), anthropicoption.WithMaxRetries(0)),
			})
			testkit.Eventually(t, "the charge to be corrected", func() bool {
				used := testkit.Must(store.Usage(t.Context(), core.Subject{Policy: "llm", Tenant: tenant})).Limits
				return used[0].Used == inputTokens+outputTokens && used[1].Used == inputTokens && used[2].Used == outputTokens
			})
		})
	}
	for name, call := range calls {
		run(name, false, call)
	}
	for name, call := range streams {
		run(name+"-stream", false, call)
		run(name+"-hang-up", true, call)
	}
}
