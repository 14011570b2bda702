// Reads YAML with the parser of kubectl, kubeadm, the kubelet and Helm.
// Each line of input is a document as a JSON string, and is answered by a line of JSON.
package main

import (
	"encoding/json"
	"os"

	"sigs.k8s.io/yaml"
)

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var document string
		if input.Decode(&document) != nil {
			return
		}
		value, err := yaml.YAMLToJSONStrict([]byte(document))
		answer := map[string]any{"Ok": json.RawMessage(value)}
		if err != nil {
			answer = map[string]any{"Err": err.Error()}
		}
		if output.Encode(answer) != nil {
			return
		}
	}
}
