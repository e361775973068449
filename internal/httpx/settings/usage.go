package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Pointer is the steps of a JSON pointer. The step "*" is every element of an array.
type Pointer []string

// A Sum says where an answer gives the amount of a unit. Each term is the
// greatest of the values at its pointers, which are places for one running count.
type Sum [][]Pointer

// usagePresets has the terms of each preset, with spaces between a term's pointers.
var usagePresets = map[string][]string{
	"openai":           {openAI("total_tokens", "total_tokens")},
	"openai_input":     {openAI("prompt_tokens", "input_tokens")},
	"openai_output":    {openAI("completion_tokens", "output_tokens")},
	"anthropic":        anthropic("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"),
	"anthropic_input":  anthropic("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
	"anthropic_output": anthropic("output_tokens"),
}

// openAI takes a count's name in completions and in responses, whose streams wrap it.
func openAI(completions, responses string) string {
	return fmt.Sprintf("/usage/%s /usage/%s /response/usage/%[2]s", completions, responses)
}

// A stream's message_start wraps the counts, and message_delta may repeat them.
// Only the iterations include what compacting the context has used.
func anthropic(counts ...string) (terms []string) {
	for _, count := range counts {
		terms = append(terms, fmt.Sprintf("/usage/%s /message/usage/%[1]s /usage/iterations/*/%[1]s", count))
	}
	return terms
}

// UsagePresets returns the names that can stand for pointers in [ParseSum].
func UsagePresets() []string { return slices.Sorted(maps.Keys(usagePresets)) }

// ParseSum reads JSON pointers, or the name of one preset.
func ParseSum(items []string) (Sum, error) {
	if len(items) == 0 {
		return nil, invalid("usage_json", "needs a JSON pointer or a preset")
	}
	var sum Sum
	for i, item := range items {
		pointer, err := ParsePointer(item)
		switch preset := usagePresets[item]; {
		case preset != nil && len(items) == 1:
			return presetSum(preset), nil
		case preset != nil:
			return nil, invalid("usage_json", fmt.Sprintf("has the preset %s, which must stand alone", item))
		case err != nil:
			return nil, invalid("usage_json", fmt.Sprintf("has %.64q, which is neither a JSON pointer such as /usage/total_tokens nor one of %s",
				item, strings.Join(UsagePresets(), ", ")))
		case slices.Contains(items[:i], item):
			return nil, invalid("usage_json", fmt.Sprintf("has %.64q twice", item))
		}
		sum = append(sum, []Pointer{pointer})
	}
	return sum, nil
}

func presetSum(terms []string) Sum {
	sum := make(Sum, len(terms))
	for i, term := range terms {
		for pointer := range strings.FieldsSeq(term) {
			sum[i] = append(sum[i], strings.Split(pointer[1:], "/"))
		}
	}
	return sum
}

func checkUsageJSON(units map[string][]string) error {
	for _, unit := range slices.Sorted(maps.Keys(units)) {
		if err := checkName("usage_json unit", unit); err != nil {
			return err
		}
		if _, err := ParseSum(units[unit]); err != nil {
			return err
		}
	}
	return nil
}
