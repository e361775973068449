package console

import (
	"encoding/json"
	"net/http"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// asJSON serves a YAML document as JSON, which a browser reads without a library.
func asJSON(document []byte) http.Handler {
	convert := sync.OnceValues(func() (http.Handler, error) {
		var root yaml.Node
		if err := yaml.Unmarshal(document, &root); err != nil {
			return nil, err
		}
		data, err := json.Marshal(ordered{root.Content[0]})
		return file(".json", data), err
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler, err := convert()
		if err != nil {
			problem.New(problem.Internal, err.Error()).Write(w)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// ordered keeps the members of each mapping in the order of the document, which a Go map would lose.
type ordered struct{ *yaml.Node }

func (n ordered) MarshalJSON() ([]byte, error) {
	if n.Kind != yaml.MappingNode && n.Kind != yaml.SequenceNode {
		var value any
		if err := n.Decode(&value); err != nil {
			return nil, err
		}
		return json.Marshal(value)
	}
	brackets, separators := "[]", ",,"
	if n.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	text := []byte{brackets[0]}
	for i, child := range n.Content {
		data, err := ordered{child}.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, separators[i%2])
		}
		text = append(text, data...)
	}
	return append(text, brackets[1]), nil
}
